"""What a command has to say, in a form that every format can render.

Every string in here is plain text, which each renderer escapes. Only a Figure holds markup.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

FORMATS = ("table", "json", "markdown", "html")
JSON_FORMAT = 1


class Graded(NamedTuple):
    """Text that a page colours by the severity of an outcome, as it does an Outcome itself."""

    text: str
    outcome: str

    def __str__(self) -> str:
        return self.text


Cell = str | int | float | Graded | None


class Heading(NamedTuple):
    text: str
    # What a page colours it by.
    outcome: str = ""


class Paragraph(NamedTuple):
    text: str


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Listing(NamedTuple):
    """Lines whose spacing matters: code, a schedule, a command."""

    text: str


class Figure(NamedTuple):
    """Shown in HTML only. `draw` returns markup in which it has escaped all text."""

    draw: Callable[[], str]
    # What the other formats show in its place.
    otherwise: Table | None = None


Part = Heading | Paragraph | Table | Listing | Figure


class Report(NamedTuple):
    title: str
    # The JSON object, less its "format". A value may be an iterator, which is streamed as a list.
    data: Mapping[str, object]
    # May be a generator: JSON never reads it.
    parts: Iterable[Part]
    exit_status: int = 0
