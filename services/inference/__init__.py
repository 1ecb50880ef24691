"""The small models that run inside the gateway."""
