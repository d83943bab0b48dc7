"""Finds definitions by name. Source is parsed, never run."""
