# Added by `make up CONFIG=path`, which sets the two variables and writes the list of names.

services:
  service:
    environment:
      MOORAGE_CONFIG: /config/${CONFIG_NAME:?}
    # The variables that the file refers to, by name alone: Compose finds the values in the shell or .env.
    env_file: .moorage/config-variables
    volumes:
      # The whole folder: an editor saves by replacing the file, which a mount of the file alone never shows.
      - type: bind
        source: ${CONFIG_FOLDER:?}
        target: /config
        read_only: true
    working_dir: /config
