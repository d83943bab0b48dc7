"""Checkpoints of the project's files, the steps that changed them, and undo."""
