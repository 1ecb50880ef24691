# docker compose -f compose.yaml -f compose.ollama.yaml -f compose.ollama-gpu.yaml up
services:
  ollama:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
