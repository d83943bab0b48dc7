"""What one program may use."""

DEFAULT_SECONDS = 60
MAX_SOURCE_BYTES = 64 * 1024
MAX_LOG_BYTES = 1024 * 1024
MAX_MEMORY_BYTES = 256 * 1024 * 1024
MAX_HOST_CALLS = 10_000

# For each set of arguments, tool result and program result.
MAX_VALUE_BYTES = 1024 * 1024
MAX_VALUE_ITEMS = 10_000
MAX_VALUE_DEPTH = 64
