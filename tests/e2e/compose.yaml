# Laid over the shipped compose.yaml: a test server, and two more copies of nginx with one fault each.

x-copy: &copy
  extends: {file: compose.yaml, service: nginx}

services:
  service:
    command: [serve, "${TEST_TARGET:?}"]

  impatient:
    <<: *copy
    ports: !override ["127.0.0.1::8080"]
    volumes: ["./tests/e2e/nginx/impatient.conf:/etc/nginx/server.d/impatient.conf:ro"]

  buffering:
    <<: *copy
    ports: !override ["127.0.0.1::8080"]
    volumes: ["./tests/e2e/nginx/buffering.conf:/etc/nginx/server.d/buffering.conf:ro"]
