# docker compose -f compose.yaml -f compose.gpu.yaml up
services:
  gateway:
    image: ragdial-gateway-gpu # its own name, so that the CPU image is never taken for it
    pull_policy: build
    build:
      target: gpu
    environment:
      RAGDIAL_DEVICE: cuda
    volumes: ["models:/opt/ragdial/models"] # torch fetches a few more of each model's files
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  models:
