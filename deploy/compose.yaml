# Three nodes on one machine. First, in this directory:
#   chordal secret ring-secret && openssl rand -hex 32 > token
x-environment: &environment
  CHORDAL_JOIN: chordal-1:4242,chordal-2:4242,chordal-3:4242
  CHORDAL_MIN_COPIES: 2
  CHORDAL_SECRET_FILE: /run/secrets/ring-secret
  CHORDAL_TOKEN_FILE: /run/secrets/token

x-node: &node
  image: chordal
  pull_policy: never
  restart: unless-stopped
  depends_on: { secrets: { condition: service_completed_successfully } }
  healthcheck: { test: [CMD, chordal, status, --ready], interval: 5s, start_period: 10m }
  stop_grace_period: 30s

services:
  # Compose mounts a secret with its owner and mode, so this copies both for the nodes' user.
  secrets:
    image: chordal
    build: { context: .., dockerfile: deploy/Dockerfile }
    user: root
    network_mode: none
    entrypoint: [sh, -c, "cp /run/secrets/* /copies/ && chown 4242 /copies/* && chmod 0400 /copies/*"]
    secrets: [ring-secret, token]
    volumes: [secrets:/copies]
  chordal-1:
    <<: *node
    environment:
      <<: *environment
      CHORDAL_ADVERTISE: chordal-1:4242
    volumes: [data-1:/var/lib/chordal, "secrets:/run/secrets:ro"]
    ports: ["127.0.0.1:6380:6380", "127.0.0.1:8042:8042"]
  chordal-2:
    <<: *node
    environment:
      <<: *environment
      CHORDAL_ADVERTISE: chordal-2:4242
    volumes: [data-2:/var/lib/chordal, "secrets:/run/secrets:ro"]
  chordal-3:
    <<: *node
    environment:
      <<: *environment
      CHORDAL_ADVERTISE: chordal-3:4242
    volumes: [data-3:/var/lib/chordal, "secrets:/run/secrets:ro"]

volumes: { secrets: {}, data-1: {}, data-2: {}, data-3: {} }

secrets:
  ring-secret: { file: ring-secret }
  token: { file: token }
