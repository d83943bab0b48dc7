"""Asking the model: the prompt, the stream, the cost, and compaction when it no longer fits."""
