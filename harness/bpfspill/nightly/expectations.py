"""What each job is known to do on each release: the corpus's record, and a user's on top of it."""

import json
import re
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from bpfmodel.outcome import OUTCOMES
from bpfspill.core.compare.results import Result
from bpfspill.core.triage.severity import State
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text, write_atomically

FORMAT = 1
_LOCAL = "+local"
_KNOWN = re.compile(rf"({'|'.join(OUTCOMES)}) (\d{{1,10}}|-)( unmodelled)?")
_COLUMNS = re.compile(r"(\d{1,3})(?:\.\.(\d{1,3})|\+local)?")


class Known(NamedTuple):
    outcome: str
    stack: int | None
    # Whether it was accepted that the model disagrees.
    unmodelled: bool = False

    def __str__(self) -> str:
        stack = "-" if self.stack is None else self.stack
        return f"{self.outcome} {stack}" + " unmodelled" * self.unmodelled

    @property
    def severity(self) -> tuple[int, int]:
        return State(self.outcome, self.stack).severity

    @classmethod
    def of(cls, result: Result) -> "Known":
        assert result.real
        return cls(result.real.outcome, result.real.stack, result.agrees is False)

    @classmethod
    def parse(cls, text: str) -> "Known":
        if not (match := _KNOWN.fullmatch(text)):
            raise ValueError(f"{text!r} is not an outcome and a stack size")
        return cls(match[1], None if match[2] == "-" else int(match[2]), bool(match[3]))


# By key, then by column (a major release, or a local build of one), then by function.
Expectations = dict[str, dict[str, dict[str, Known]]]
# The same with ranges of releases, such as "10..22", for columns.
_Stored = dict[str, dict[str, dict[str, str]]]


def is_fetched(toolchain: Toolchain) -> bool:
    return toolchain.spec == toolchain.version


def column_of(toolchain: Toolchain) -> str:
    """A user's own build has a column of its own, so accepting its changes spares the release's."""
    return str(toolchain.release) + ("" if is_fetched(toolchain) else _LOCAL)


def look_up(known: Expectations, key: str, column: str) -> tuple[str, Mapping[str, Known]] | None:
    """The column's record, or for a build or a release that is new, the newest one before it."""
    columns = known.get(key, {})
    major = int(column.removesuffix(_LOCAL))
    earlier = sorted((int(name) for name in columns if name.isdigit()), reverse=True)
    for name in (column, *(str(release) for release in earlier if release <= major)):
        if name in columns:
            return name, columns[name]
    return None


def merged(base: Expectations, changes: Expectations) -> Expectations:
    return {key: base.get(key, {}) | changes.get(key, {}) for key in base | changes}


def load(path: Path) -> Expectations:
    if not path.exists():
        return {}
    try:
        stored = json.loads(read_text(path))
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']}, and this release reads {FORMAT}")
        return from_text(stored["known"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the expectations in {path} can't be read: {error}") from None


def save(path: Path, known: Expectations) -> None:
    """One line for each key, so that a review shows just what changed."""
    lines = (f"{json.dumps(key)}: {json.dumps(spans)}" for key, spans in as_text(known).items())
    write_atomically(path, f'{{"format": {FORMAT}, "known": {{\n' + ",\n".join(lines) + "\n}}\n")


def as_text(known: Expectations) -> _Stored:
    return {key: _spans(known[key]) for key in sorted(known)}


def from_text(stored: _Stored) -> Expectations:
    return {
        key: {
            column: {name: Known.parse(text) for name, text in functions.items()}
            for span, functions in spans.items()
            for column in _spelled_out(span)
        }
        for key, spans in stored.items()
    }


def _spelled_out(span: str) -> list[str]:
    if not (match := _COLUMNS.fullmatch(span)):
        raise ValueError(f"{span!r} is not a release or a range of them")
    return [*map(str, range(int(match[1]), int(match[2]) + 1))] if match[2] else [span]


def _spans(columns: dict[str, dict[str, Known]]) -> dict[str, dict[str, str]]:
    shown = {name: {f: str(k) for f, k in functions.items()} for name, functions in columns.items()}
    majors = enumerate(sorted(int(name) for name in shown if name.isdigit()))
    spans = {}
    for (_, functions), run in groupby(
        majors, lambda pair: (pair[1] - pair[0], shown[str(pair[1])])
    ):
        first, *rest = (major for _, major in run)
        spans[f"{first}..{rest[-1]}" if rest else str(first)] = functions
    return spans | {name: functions for name, functions in shown.items() if not name.isdigit()}
