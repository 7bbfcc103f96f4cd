"""The commands: serve, run and doctor."""
