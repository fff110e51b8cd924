"""Tells the cases and patterns among a command's inputs from its files."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from bpfmodel.case import MAX_PATTERN_CASES, Case, CaseError, expand
from bpfspill.system.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

Input = str | Case | os.PathLike[str]
Inputs = Input | Iterable[Input]
CORPUS_PREFIX = "corpus:"
MAX_RESULTS = MAX_PATTERN_CASES


def listed(inputs: Inputs) -> list[Input]:
    return [inputs] if isinstance(inputs, str | Case | os.PathLike) else list(inputs)


def subjects_of(inputs: Inputs) -> "list[Case | Path]":
    """The distinct cases and files, in order. Every file exists."""
    found: list[Case | Path] = []
    for item in listed(inputs):
        if isinstance(item, Case):
            found.append(item)
        elif isinstance(item, str) and _is_notation(item) and not os.access(item, os.F_OK):
            found += [_in_corpus(item)] if item.startswith(CORPUS_PREFIX) else _expanded(item)
        else:
            found.append(_file(item))
        require_few_enough(len(found))
    return list(dict.fromkeys(found))


def cases_of(inputs: Inputs) -> list[Case]:
    cases: dict[Case, None] = {}
    for item in listed(inputs):
        cases.update(dict.fromkeys([item] if isinstance(item, Case) else _expanded(str(item))))
        require_few_enough(len(cases))
    return list(cases)


def require_few_enough(count: int) -> None:
    if count > MAX_RESULTS:
        raise InputError(f"that makes {count:,} results; the limit for one run is {MAX_RESULTS:,}")


def _file(name: str | os.PathLike[str]) -> "Path":
    from pathlib import Path

    from bpfspill.system.files import require_file

    require_file(Path(name))
    return Path(name)


def _in_corpus(name: str) -> "Path":
    from bpfcorpus import SOURCES

    files = {CORPUS_PREFIX + path.name: path for path in sorted(SOURCES.iterdir())}
    if name not in files:
        raise InputError(f"the corpus has no {name}; it has {', '.join(files)}")
    return files[name]


def _expanded(pattern: str) -> Iterable[Case]:
    try:
        return expand(pattern)
    except CaseError as error:
        raise InputError(str(error)) from None


def _is_notation(text: str) -> bool:
    return ":" in text and "/" not in text.partition(":")[0]
