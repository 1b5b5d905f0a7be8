# Tilewire with Prometheus and Grafana, all published on this host's loopback only.
name: tilewire

services:
  tilewire:
    build: ../..
    image: tilewire:0.1.0
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:${TILEWIRE_HTTP_PORT:-8000}:8000"]
    environment:
      TILEWIRE_LOG_FORMAT: json
      TILEWIRE_HTTP_LISTEN: ":8000"
      TILEWIRE_MODEL_DIR: /models
      TILEWIRE_MODEL_CACHE: /var/cache/tilewire
    volumes:
      - {type: bind, source: "${TILEWIRE_MODELS:-./models}", target: /models, read_only: true}
      # A new volume takes its owner from the image's folder, so the server can write to it.
      - model-cache:/var/cache/tilewire
    # The server takes its memory limit from the container's.
    mem_limit: ${TILEWIRE_CONTAINER_MEMORY:-4g}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # More than --shutdown-delay and --shutdown-grace together.
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tilewire.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  model-cache:
  prometheus:
