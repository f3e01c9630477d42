"""Decisions from a fitted model, after MacKay's note on optimal inputs."""
