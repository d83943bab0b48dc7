"""A question for the user, as a value: put one in State, and the dialog panel asks it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pycoded.workspace.edit.changes import ChangeSet


@dataclass
class Tick:
    """A box before a choice, which Space toggles."""

    heading: str  # drawn above the first ticked choice in view
    is_on: bool = True

    def toggle(self) -> None:
        self.is_on = not self.is_on


@dataclass(frozen=True)
class Choice:
    label: str
    choose: Callable[[], object]
    detail: str = ""  # muted, after the label
    keywords: Sequence[str] = ()  # what a filter looks at; the label if there are none
    tick: Tick | None = None  # with one, choosing leaves the dialog open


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
    changes: ChangeSet | None = None  # drawn under the text; the two then scroll together
    invitation: str = "Or type your own answer"  # in the empty field, under choices
    must_be_read: bool = False  # with `changes`: nothing typed is taken until every row has been in view
