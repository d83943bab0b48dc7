"""Commands: undo."""
