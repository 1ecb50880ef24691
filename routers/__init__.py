"""HTTP: schemas, auth and status codes."""
