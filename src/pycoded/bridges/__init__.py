"""A bridge turns a `Request` into one provider's wire format, and its reply into deltas.

Each wire format is one file or folder here: `anthropic/`, `chat/`, `gemini/`, `responses/` and `litellm_bridge.py`.
A new one implements `bridge.Bridge`, and is picked in `BridgeFactory._build`. `http`, `failures` and `history` serve
them all.
"""
