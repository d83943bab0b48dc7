"""Commands: permissions."""
