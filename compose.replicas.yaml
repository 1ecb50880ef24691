# docker compose -f compose.yaml -f compose.replicas.yaml up
services:
  gateway:
    ports: !reset []
    deploy:
      replicas: ${GATEWAY_REPLICAS:-3}

  proxy:
    image: nginxinc/nginx-unprivileged:1.28.2-alpine
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes: ["./docker/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    ports: ["127.0.0.1:${GATEWAY_PORT:-8000}:8080"]
    depends_on:
      gateway:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]
      interval: 10s
      timeout: 5s
