# docker compose -f compose.yaml -f compose.ollama.yaml up
services:
  gateway:
    environment:
      RAGDIAL_GENERATOR: ollama
      RAGDIAL_OLLAMA_URL: http://ollama:11434
      RAGDIAL_MODEL: &model ${RAGDIAL_MODEL:-llama3.2}
    depends_on:
      ollama-pull:
        condition: service_completed_successfully

  ollama:
    image: &image ollama/ollama:0.24.0
    restart: unless-stopped
    environment:
      OLLAMA_KEEP_ALIVE: "-1" # or the first answer after five idle minutes waits for a load
    volumes: ["ollama:/root/.ollama"]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 10s
      timeout: 5s
      start_period: 1m

  ollama-pull:
    image: *image
    environment:
      OLLAMA_HOST: http://ollama:11434
      MODEL: *model
    # A model that is already there needs no network.
    entrypoint: [sh, -c, 'ollama show "$$MODEL" > /dev/null 2>&1 || ollama pull "$$MODEL"']
    depends_on:
      ollama:
        condition: service_healthy

volumes:
  ollama:
