"""A question for the user, as a value: put one in State, and the dialog panel asks it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Choice:
    label: str
    choose: Callable[[], object]
    detail: str = ""  # muted, after the label
    keywords: Sequence[str] = ()  # what a filter looks at; the label if there are none


@dataclass(frozen=True, eq=False)
class Dialog:
    """It closes before a callback runs, so a callback may open the next one.

    A PycodedError from a callback keeps it open and shows the error until the next edit.
    """

    title: str  # "{count}" stands for the number of choices that pass the filter
    text: str = ""
    choices: Sequence[Choice] = ()
    field: Literal["filter", "text", "secret"] | None = None  # with choices and "text", Tab swaps between them
    submit: Callable[[str], object] = lambda text: None  # given what was typed in a text or secret field
    dismiss: Callable[[], object] = lambda: None  # on Esc
    selected: int = 0
    is_unasked: bool = False  # it opens by itself, so it leaves keys to a draft in the prompt
