"""Commands: prompt."""
