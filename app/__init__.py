"""Settings, wiring, the FastAPI factory and the CLI."""
