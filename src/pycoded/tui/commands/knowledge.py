"""Commands: knowledge."""
