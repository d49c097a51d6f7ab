# An ACME authority beside the stack. It really checks the challenge, through nginx's public HTTP port.

services:
  pebble:
    image: ${TOOLS_IMAGE:?}
    pull_policy: never
    command: [pebble, -config, /pebble/config.json]
    # By default it waits at random, and refuses some good requests to test the client.
    environment: {PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0", PEBBLE_AUTHZREUSE: "0"}
    volumes: ["./pebble:/pebble:ro"]
    # Nothing answers here, so only the stack's own names resolve.
    dns: [127.0.0.1]
    ports: ["127.0.0.1:${PEBBLE_PORT:?}:15000"]

  nginx:
    networks:
      default: {aliases: [mcp.moorage.test]}

  certificates:
    environment: {REQUESTS_CA_BUNDLE: /pebble/authority.pem}
    volumes: ["./pebble:/pebble:ro"]
    depends_on: [pebble]
