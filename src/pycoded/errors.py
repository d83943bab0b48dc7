"""The exception tree. The text of every error here is fit to show to the user or the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

INTERRUPTED = 130  # the exit status
LOGIN_ON_SCREEN = "Use /login"
LOGIN_IN_ASSISTANT = "Use /login in the assistant"  # for a front end that has no way of its own


class LoginAdvice(NamedTuple):
    """An error's text, around the words for how to log in, which depend on the front end."""

    before: str
    after: str

    def __str__(self) -> str:
        return LOGIN_ON_SCREEN.join(self)


class PycodedError(Exception):
    """An expected failure."""

    def advising(self, how_to_log_in: str) -> str:
        """Its text, for a front end that logs in that way."""
        return how_to_log_in.join(self._advice) if self._advice else str(self)

    def edit_text(self, edit: Callable[[str], str]) -> None:
        self.args = (LoginAdvice(*map(edit, self._advice)) if self._advice else edit(str(self)),)

    @property
    def _advice(self) -> LoginAdvice | None:
        return next((text for text in self.args if isinstance(text, LoginAdvice)), None)


class ConfigError(PycodedError):
    """The config file cannot be read or saved."""


class LoginError(PycodedError):
    """There are no usable credentials for a provider."""


class ToolError(PycodedError):
    """A tool call failed; the model is told why and the turn goes on."""


class ModeError(ToolError):
    """The mode lets commands only read."""


class NotRunError(ToolError):
    """Nothing is wrong with the call itself, but something must come first, as when one before it failed."""


class SourceLostError(ToolError):
    """An external server has died or hung up."""


class ProgramError(ToolError):
    """A program failed. `details` (its logs, a note) go to the model beside the message."""

    def __init__(self, message: str, details: dict[str, str]) -> None:
        super().__init__(message)
        self.details = details


class UnapprovedError(ToolError):
    """A tool reached a path that is closed to it until the user agrees. They are asked with `warning`."""

    def __init__(self, refusal: str, path: str, warning: str, *, is_secret: bool) -> None:
        super().__init__(refusal)
        self.path = path
        self.warning = warning
        self.is_secret = is_secret


class SecretFileError(UnapprovedError):
    """It is a file that usually holds secrets."""

    def __init__(self, path: str) -> None:
        refusal = f"{path} may hold secrets, so it is off limits without the user's approval."
        warning = f"{path} may hold secrets, which the model's provider would see."
        super().__init__(refusal, path, warning, is_secret=True)


class OutsideError(UnapprovedError):
    """It is outside the project, and to be read. `offer` is what "always allow" would cover, if anything."""

    def __init__(self, refusal: str, path: str, warning: str, *, is_secret: bool, offer: str, only_lists: bool) -> None:
        super().__init__(refusal, path, warning, is_secret=is_secret)
        self.offer = offer
        self.only_lists = only_lists


class OverBudgetError(Exception):
    """A program has passed one of its limits. It ends the program, which then fails with a ProgramError."""


class ProviderError(PycodedError):
    """A model request failed, and sending it again would not help."""

    is_bad_request = False  # the provider found fault with what was sent


class LoginRejectedError(ProviderError):
    """The provider does not take the key or the sign-in."""


class TransientError(ProviderError):
    """A rate limit, an overload, a dropped connection or a cut stream: worth another try."""

    def __init__(self, message: str, retry_after: float | None = None, *, is_busy: bool = False) -> None:
        super().__init__(message)
        self.is_busy = is_busy  # the provider itself said so, and it may take minutes to recover
        self.retry_after = retry_after


class ReplayRefusedError(ProviderError):
    """The provider will not take back the thinking or signatures of earlier replies."""


class MediaRefusedError(ProviderError):
    """The provider will not take an image or a PDF."""


class LowCreditError(ProviderError):
    """The credit that is left pays for a reply of only `tokens`."""

    def __init__(self, message: str, tokens: int) -> None:
        super().__init__(message)
        self.tokens = tokens


class ModelGoneError(ProviderError):
    """The provider has no such model, or no longer has it."""


class ModelRefusedError(ProviderError):
    """The account cannot use this model, but should be able to use the `fallback` Model."""

    def __init__(self, message: str, fallback: Any) -> None:
        super().__init__(message)
        self.fallback = fallback


class ContextOverflowError(ProviderError):
    """The conversation no longer fits the model's window."""


class DeniedError(ToolError):
    """`rule` quotes a deny rule, with the file that it is from if that is not the config."""

    def __init__(self, rule: str, what: str = "this", advice: str = "") -> None:
        super().__init__(f"The user's rule {rule} forbids {what}. {advice or 'Do not try another way to do the same.'}")
        self.rule = rule
