"""The exception tree. The text of every error here is fit to show to the user or the model."""

from typing import Any

INTERRUPTED = 130  # the exit status


class PycodedError(Exception):
    """An expected failure."""


class ConfigError(PycodedError):
    """The config file cannot be read or saved."""


class LoginError(PycodedError):
    """There are no usable credentials for a provider."""


class ToolError(PycodedError):
    """A tool call failed; the model is told why and the turn goes on."""


class SourceLostError(ToolError):
    """An external server has died or hung up."""


class ProgramError(ToolError):
    """A program failed. `details` (its logs, a note) go to the model beside the message."""

    def __init__(self, message: str, details: dict[str, str]) -> None:
        super().__init__(message)
        self.details = details


class SecretFileError(ToolError):
    """A tool reached a file that usually holds secrets, and the user has not agreed."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} may hold secrets, so it is off limits without the user's approval.")
        self.path = path


class OverBudgetError(Exception):
    """A program has passed one of its limits. It ends the program, which then fails with a ProgramError."""


class ProviderError(PycodedError):
    """A model request failed, and sending it again would not help."""


class TransientError(ProviderError):
    """A rate limit, an overload, a dropped connection or a cut stream: worth another try."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelRefusedError(ProviderError):
    """The account cannot use this model, but should be able to use the `fallback` Model."""

    def __init__(self, message: str, fallback: Any) -> None:
        super().__init__(message)
        self.fallback = fallback


class ContextOverflowError(ProviderError):
    """The conversation no longer fits the model's window."""
