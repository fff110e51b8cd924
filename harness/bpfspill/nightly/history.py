"""One small file for each finished night."""

import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

from bpfspill.nightly.judging import KNOWN_FAULT
from bpfspill.nightly.night import Night
from bpfspill.system.files import write_atomically

FORMAT = 1
_log = logging.getLogger(__name__)


class Run(NamedTuple):
    # ISO 8601, in UTC.
    started: str
    verdicts: int
    agreed: int
    disagreed: int
    known_faults: int
    failures: int
    toolchains: list[str]
    # A line for each difference, by its id.
    differences: dict[str, str]


def run_of(night: Night) -> Run:
    agreements = [cell.result.agrees for cells in night.cells.values() for cell in cells]
    return Run(
        night.started.isoformat(timespec="seconds"),
        night.verdicts,
        agreements.count(True),
        agreements.count(False),
        sum(each.hits for each in night.differences if each.kind == KNOWN_FAULT),
        len(night.failures),
        list(night.cells),
        {each.id: each.title for each in night.differences},
    )


def record(folder: Path, night: Night) -> None:
    # The random part keeps apart two runs that start in the same microsecond.
    name = f"{night.started:%Y%m%dT%H%M%S.%fZ}-{os.urandom(3).hex()}.json"
    write_atomically(
        folder / name, json.dumps({"format": FORMAT, **run_of(night)._asdict()}, indent=1)
    )


def earlier_runs(folder: Path) -> list[Run]:
    """Oldest first. A file that can't be read is named and left as it is."""
    runs = []
    for path in sorted(folder.glob("[0-9]*.json")):
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError(
                    f"its format is {stored['format']}, and this release reads {FORMAT}"
                )
            run = Run(*(stored[field] for field in Run._fields))
            if [*map(type, run)] != [str, int, int, int, int, int, list, dict]:
                raise ValueError("a field has the wrong type")
            runs.append(run)
        except (ValueError, KeyError, TypeError) as error:
            _log.warning("%s is left out of the history: %s", path, error)
    return runs
