# A broker, and a daemon that writes orders to it, backs it up and drills the backup.
#
#   export LIFEBOAT_TOKEN=$(openssl rand -hex 16)
#   docker compose -f configs/deploy/compose.yaml up
#
# The console is at http://127.0.0.1:9480, and asks for that token.
name: lifeboat

services:
  broker:
    build: ../..
    # Only the other service can reach it: its port is not published.
    command: [broker, --data, /data, --listen, "0.0.0.0:9092", --advertise, "broker:9092", --allow-anonymous]
    volumes: [broker:/data]
    read_only: true

  lifeboat:
    build: ../..
    depends_on: [broker]
    environment:
      LIFEBOAT_TOKEN: ${LIFEBOAT_TOKEN:?set it to 16 or more random characters}
    configs: [{source: lifeboat, target: /etc/lifeboat/lifeboat.yaml}]
    volumes: [backups:/data]
    ports: ["127.0.0.1:9480:9480"]
    stop_grace_period: 30s
    restart: unless-stopped

configs:
  lifeboat:
    content: |
      state_dir: /data/state
      http: {listen: "0.0.0.0:9480", token: "$${LIFEBOAT_TOKEN}"}
      clusters:
        prod: {brokers: ["broker:9092"]}
      pipelines:
        orders:
          source: {type: generate, topic: orders, partitions: 6, rate: 100, count: 1000000}
          sink: {type: kafka, cluster: prod}
        backup:
          source: {type: kafka, cluster: prod}
          sink: {type: backup, url: /data/backups, interval: 10s, keep: {within: 1h}}
        drill:
          schedule: "@every 5m"
          source: {type: backup, url: /data/backups}
          sink: {type: drill}

volumes:
  broker:
  backups:
