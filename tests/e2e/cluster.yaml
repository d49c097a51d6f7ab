# The override of a stack that hosts servers.json, with a remote server that shares the service's home.

services:
  service:
    environment:
      MOORAGE_CONFIG: /workspace/servers.json
      CHILD_COMMAND:
    working_dir: /workspace
    depends_on:
      remote: {condition: service_healthy}

  remote:
    image: moorage-service
    pull_policy: never
    entrypoint:
      - python
      - -c
      - from sample import server; server.run("streamable-http", host="0.0.0.0", port=8000)
    working_dir: /servers
    volumes: ["./tests/servers:/servers:ro", "home:/home/moorage"]
    healthcheck:
      test: curl --silent --noproxy '*' http://127.0.0.1:8000/
      interval: 1s
      start_period: 60s
