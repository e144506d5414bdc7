# docker compose -f docker-compose.yml -f docker-compose.replicated.yml up --build --wait
# Auth and each shard as a Raft group of three. See docs/replication.md.

x-groups: &groups
  HOLDFAST_AUTH: auth:9090,auth-2:9090,auth-3:9090
  HOLDFAST_SHARDS: >-
    a=session-a:9090+session-a-2:9090+session-a-3:9090,
    b=session-b:9090+session-b-2:9090+session-b-3:9090,
    c=session-c:9090+session-c-2:9090+session-c-3:9090

services:
  edge:
    environment: *groups

  dispatch:
    environment: *groups

  auth:
    environment: &auth
      <<: *groups
      HOLDFAST_RAFT_ID: auth
      HOLDFAST_RAFT_PEERS: auth=auth:9090,auth-2=auth-2:9090,auth-3=auth-3:9090
  auth-2:
    extends: { file: docker-compose.yml, service: auth }
    environment: { <<: *auth, HOLDFAST_RAFT_ID: auth-2 }
    volumes: ["auth-2:/data"]
  auth-3:
    extends: { file: docker-compose.yml, service: auth }
    environment: { <<: *auth, HOLDFAST_RAFT_ID: auth-3 }
    volumes: ["auth-3:/data"]

  session-a:
    environment: &session-a
      <<: *groups
      HOLDFAST_RAFT_ID: session-a
      HOLDFAST_RAFT_PEERS: session-a=session-a:9090,session-a-2=session-a-2:9090,session-a-3=session-a-3:9090
  session-a-2:
    extends: { file: docker-compose.yml, service: session-a }
    environment: { <<: *session-a, HOLDFAST_RAFT_ID: session-a-2 }
    ports: !reset []
    volumes: ["session-a-2:/data"]
  session-a-3:
    extends: { file: docker-compose.yml, service: session-a }
    environment: { <<: *session-a, HOLDFAST_RAFT_ID: session-a-3 }
    ports: !reset []
    volumes: ["session-a-3:/data"]

  session-b:
    environment: &session-b
      <<: *groups
      HOLDFAST_RAFT_ID: session-b
      HOLDFAST_RAFT_PEERS: session-b=session-b:9090,session-b-2=session-b-2:9090,session-b-3=session-b-3:9090
  session-b-2:
    extends: { file: docker-compose.yml, service: session-b }
    environment: { <<: *session-b, HOLDFAST_RAFT_ID: session-b-2 }
    ports: !reset []
    volumes: ["session-b-2:/data"]
  session-b-3:
    extends: { file: docker-compose.yml, service: session-b }
    environment: { <<: *session-b, HOLDFAST_RAFT_ID: session-b-3 }
    ports: !reset []
    volumes: ["session-b-3:/data"]

  session-c:
    environment: &session-c
      <<: *groups
      HOLDFAST_RAFT_ID: session-c
      HOLDFAST_RAFT_PEERS: session-c=session-c:9090,session-c-2=session-c-2:9090,session-c-3=session-c-3:9090
  session-c-2:
    extends: { file: docker-compose.yml, service: session-c }
    environment: { <<: *session-c, HOLDFAST_RAFT_ID: session-c-2 }
    ports: !reset []
    volumes: ["session-c-2:/data"]
  session-c-3:
    extends: { file: docker-compose.yml, service: session-c }
    environment: { <<: *session-c, HOLDFAST_RAFT_ID: session-c-3 }
    ports: !reset []
    volumes: ["session-c-3:/data"]

  prometheus:
    volumes: ["./deploy/compose/prometheus.replicated.yml:/etc/prometheus/prometheus.yml:ro"]

volumes:
  auth-2:
  auth-3:
  session-a-2:
  session-a-3:
  session-b-2:
  session-b-3:
  session-c-2:
  session-c-3:
