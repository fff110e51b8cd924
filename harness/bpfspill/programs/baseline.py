"""Saves a run's figures, and compares a later run with them, in any checkout."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from bpfmodel.outcome import OUTCOMES
from bpfspill.core.measure.stack_results import Compile, StackResults
from bpfspill.core.triage.severity import State, Trend, paired, trend
from bpfspill.programs.changes import state_of
from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text, write_atomically

KIND = "bpfspill stack baseline"
FORMAT = 1
# It starts a word, or follows a flag such as -I, or a separator.
_ABSOLUTE = re.compile(r"""(^-[\w-]+?|^|[=,"'])(/[^=,"']*)""")


class Recorded(NamedTuple):
    """One compile. `file` is relative to the folder that holds all of the run's files."""

    file: str
    flags: tuple[str, ...]
    llvm: str | None
    cpu: str | None
    fix: str
    functions: dict[str, State]


class Difference(NamedTuple):
    input: str
    function: str
    # None if the file wasn't measured in this run.
    compile: Compile | None
    before: State | None
    after: State | None
    trend: Trend


class Comparison(NamedTuple):
    differences: list[Difference]
    unchanged: int

    @property
    def regressions(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.trend == Trend.WORSE]


def save_baseline(found: StackResults, path: Path) -> None:
    """Raises InputError if an input failed: its functions would pass as new ever after."""
    if found.failures:
        raise InputError(f"{path} was not written, since not every input was measured")
    _require_no_other_file(path)
    folders = [each.path.parent for each in found.compiles if each.path]
    root = Path(os.path.commonpath(folders)) if folders else Path.cwd()
    records = sorted(
        (_recorded(found, each, root) for each in found.compiles), key=lambda r: r.file
    )
    compiles = [
        {**record._asdict(), "functions": {n: s._asdict() for n, s in record.functions.items()}}
        for record in records
    ]
    text = json.dumps({"kind": KIND, "format": FORMAT, "compiles": compiles}, indent=1)
    write_atomically(path, text + "\n")


def load_baseline(path: Path) -> list[Recorded]:
    try:
        data = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"the baseline {path} is damaged: {error}") from None
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise InputError(f"{path} is not a baseline; `stack --save-baseline` writes one")
    if data.get("format") != FORMAT:
        raise InputError(f"the baseline {path} has format {data.get('format')!r}, not {FORMAT}")
    records: list[Recorded] = []
    try:
        for item in _typed(data, "compiles", list):
            records.append(_parsed(item))
    except ValueError as error:
        raise InputError(
            f"the baseline {path} is damaged at compile {len(records) + 1}: {error}"
        ) from None
    return records


def compare(found: StackResults, baseline: Sequence[Recorded], tolerance: int = 0) -> Comparison:
    """Growth of more than `tolerance` bytes is worse. Raises InputError if no file is in both."""
    by_file: dict[str, list[Recorded]] = defaultdict(list)
    by_flags: dict[object, list[Recorded]] = defaultdict(list)
    exact: dict[object, list[Recorded]] = defaultdict(list)
    for record in baseline:
        by_file[record.file].append(record)
        by_flags[record.file, record.flags].append(record)
        exact[record[:-1]].append(record)
    root = _root(found, by_file)
    current = {each: _recorded(found, each, root) for each in found.compiles}
    if not any(now.file in by_file for now in current.values()):
        raise InputError("none of the files measured is in the baseline")
    differences: list[Difference] = []
    for each, now in current.items():
        twins = exact.get(now[:-1])
        similar = by_flags.get((now.file, now.flags)) or by_file.get(now.file, [])
        old = twins.pop(0) if twins else _nearest(now, similar)
        differences += [
            Difference(each.input, name, each, before, after, trend(before, after, tolerance))
            for name, before, after in paired(old.functions if old else {}, now.functions)
        ]
    for file in sorted(by_file.keys() - {now.file for now in current.values()}):
        gone = {name: s for record in by_file[file] for name, s in record.functions.items()}
        differences += [
            Difference(file, n, None, s, None, Trend.NOT_MEASURED) for n, s in gone.items()
        ]
    changed = [
        each for each in differences if each.before != each.after or each.trend != Trend.SAME
    ]
    return Comparison(changed, len(differences) - len(changed))


def _nearest(now: Recorded, candidates: list[Recorded]) -> Recorded | None:
    """A change of flags or of compiler is just what a baseline is there to judge."""
    flags = set(now.flags)

    def likeness(old: Recorded) -> tuple[int, ...]:
        differing = len(flags.symmetric_difference(old.flags))
        return -differing, old.fix == now.fix, old.llvm == now.llvm, old.cpu == now.cpu

    return max(reversed(candidates), key=likeness, default=None)


def _root(found: StackResults, by_file: dict[str, list[Recorded]]) -> Path:
    """The folder of this checkout from which the baseline's names fit the most functions."""
    known = {file: {n for r in records for n in r.functions} for file, records in by_file.items()}
    votes: Counter[Path] = Counter()
    for each, results in found.compiles.items():
        for folder in each.path.parents if each.path else ():
            assert each.path
            names = known.get(each.path.relative_to(folder).as_posix())
            if names is not None:
                votes[folder] += 1 + sum(result.function in names for result in results)
    return votes.most_common(1)[0][0] if votes else Path.cwd()


def _recorded(found: StackResults, each: Compile, root: Path) -> Recorded:
    def portable(text: str) -> str:
        return _ABSOLUTE.sub(lambda match: match[1] + _relative(match[2], root), text)

    return Recorded(
        os.path.relpath(each.path, root) if each.path else each.input,
        tuple(map(portable, each.flags)),
        each.llvm and portable(each.llvm),
        each.cpu,
        each.fix,
        {result.function: state_of(result) for result in found.compiles[each]},
    )


def _relative(text: str, root: Path) -> str:
    """Of a path outside the checkout, only the last name is kept."""
    path = PurePosixPath(os.path.normpath(text))
    return str(path.relative_to(root)) if path.is_relative_to(root) else f"...{path.name}"


def _require_no_other_file(path: Path) -> None:
    """`--save-baseline a.c b.c`, with the name left out, must not cost the user a source."""
    if path.exists() and (text := read_text(path)).strip() and KIND not in text:
        raise InputError(f"{path} exists and is not a baseline; remove it, or pick another name")


def _parsed(item: object) -> Recorded:
    flags = _typed(item, "flags", list)
    if not all(isinstance(flag, str) for flag in flags):
        raise ValueError('"flags" is not a list of strings')
    return Recorded(
        _typed(item, "file", str),
        tuple(flags),
        _typed(item, "llvm", str, type(None)),
        _typed(item, "cpu", str, type(None)),
        _typed(item, "fix", str),
        {name: _state(name, state) for name, state in _typed(item, "functions", dict).items()},
    )


def _state(name: str, item: object) -> State:
    sizes = [_typed(item, key, int, type(None)) for key in State._fields[1:]]
    state = State(_typed(item, "outcome", str), *sizes)
    if state.outcome not in OUTCOMES or any((size or 0) < 0 for size in sizes):
        raise ValueError(f"{name} has an impossible outcome or size")
    if state.stack is None and not state.is_broken and state.frame is None:
        raise ValueError(f"{name} has no size")
    return state


def _typed(item: object, key: str, *types: type) -> Any:
    if not isinstance(item, dict) or key not in item or type(item[key]) not in types:
        raise ValueError(f'"{key}" is missing or of the wrong type')
    return item[key]
