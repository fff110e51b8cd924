"""Schedules side by side, for a person to read and as JSON."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest

from bpfmodel.regalloc.intervals import REGISTER_COUNT
from bpfmodel.schedule import Blame
from bpfspill.core.compare.results import Result
from bpfspill.explaining.backend import Backend
from bpfspill.explaining.sides import Side
from bpfspill.report.document import Figure, Heading, Listing, Paragraph, Part, Table
from bpfspill.report.page import templates
from bpfspill.report.records import result_record
from bpfspill.report.verdicts import BYTES_WORDS, figures_sentence, label, skipped_parts

# The lines shown before and after the one where the registers run out.
_BEFORE, _AFTER = 40, 8
_WIDEST_LINE = 44
_RULES = {
    "register pressure": "the one that makes fewer values live goes first",
    "coalescing": "at equal pressure, a copy that may be coalesced goes first",
    "critical path": "at equal pressure, the one much further from the block's start goes first",
    "height window": "at equal pressure, the one that has been ready much longer goes first",
    "Sethi-Ullman number": "at equal pressure, the one whose tree needs fewer registers goes first",
    "nearest use": "at equal pressure, the one whose user was placed last goes first",
    "height": "at equal pressure, the one that became ready sooner goes first",
    "depth": "at equal pressure, the one further from the block's start goes first",
    "queue position": "it was too far back in the queue to be compared with the winner",
    "queue order": "when all else is equal, the one that was queued first goes first",
}


def backend_data(found: Backend) -> dict[str, object]:
    return {
        "results": [*map(result_record, found.results)],
        "mechanism": found.mechanism,
        "registers": REGISTER_COUNT,
        "schedules": [
            {
                "llvm": side.result.llvm,
                "cpu": side.result.cpu,
                "fix": side.result.fix,
                "peak": side.peak,
                "overflow": side.overflow,
                "decision": side.decision and side.decision._asdict(),
                "lines": side.lines,
                "live": side.live,
                "rules": list(side.rules),
            }
            for side in found.sides
        ],
        "fixes": [*map(result_record, found.fixes)],
        "skipped": [skipped._asdict() for skipped in found.skipped],
    }


def backend_parts(found: Backend, whole: bool) -> Iterator[Part]:
    yield Paragraph("\n".join(map(_headline, found.results)))
    if found.mechanism:
        yield Paragraph(f"Route through the backend: {found.mechanism}.")
    if found.sides:
        yield Heading("Why")
        yield from (Paragraph(_why(side)) for side in found.sides)
        yield Figure(partial(_charts, found.sides))
        yield Heading("Schedules")
        yield Listing(_side_by_side(found.sides, whole))
    if found.fixes:
        yield Heading("Fixes, as measured")
        headers = ("fix", "cpu", "outcome", "stack", "spill", "instructions", "bytes")
        yield Table(headers, [_fix_row(result) for result in (found.results[0], *found.fixes)])
    yield from skipped_parts(found.skipped)


def _headline(result: Result) -> str:
    said = [figures_sentence(result.figures)] if result.figures else []
    said += [*result.fault_notes, *result.remarks]
    said += [f"the model disagrees: {result.disagreement}"] if result.disagreement else []
    return f"{label(result)}: {'; '.join(said)}"


def _title(side: Side) -> str:
    result = side.result
    return f"{result.llvm}, {result.cpu}" + (f", {result.fix}" if result.fix != "none" else "")


def _why(side: Side) -> str:
    opening = f"On {_title(side)}, at most {side.peak} values are live"
    if side.overflow is None:
        spills = side.result.figures and side.result.figures.spill
        rest = "; the allocator's choice of registers makes it spill all the same" if spills else ""
        return f"{opening}, which {REGISTER_COUNT} registers can hold{rest}."
    room = side.room[side.overflow]
    file = f"{room} registers" + (" that survive a call" if room < REGISTER_COUNT else "")
    opening += f", and at line {side.overflow} they first outnumber the {file}."
    if side.result.fix in ("fast", "linearize"):
        return (
            f"{opening} The {side.result.fix} scheduler has no rules; it follows the DAG's edges."
        )
    if not side.rules:
        return f"{opening} The model has no DAG from this release to name the rule from."
    if not side.decision:
        return (
            f"{opening}\nNo scheduler rule had a choice: at line {side.worst}, chain edges and "
            "other uses hold every definition above, so no ready instruction could end a range."
        )
    return f"{opening}\n{_story(side, side.decision)}"


def _story(side: Side, blame: Blame) -> str:
    def quote(line: int) -> str:
        return f"line {line} ({side.lines[line]})"

    ended = "its own result" if blame.loser == blame.definition else quote(blame.definition)
    meaning = f": {_RULES[blame.rule]}" if blame.rule in _RULES else ""
    others = side.live[side.worst] - blame.held
    sentences = [
        "The scheduler fills the block from the bottom up, so placing a definition ends a live "
        "range.",
        f"Placing {quote(blame.loser)} would have let it end the range of {ended}, at any point "
        f"from line {blame.waiting_from} up.",
        f"By line {side.worst} it had lost {blame.losses} times to picks that opened new ranges, "
        f"such as {quote(blame.winner)}.",
        f'The "{blame.rule}" rule decided {blame.times} of those{meaning}.',
        f"Such waits keep {blame.held} of the {side.live[side.worst]} values live at line "
        f"{side.worst}.",
    ]
    if others > side.room[side.worst]:
        sentences.append(f"The other {others} are too many even so, and no single pick frees them.")
    return "\n".join(sentences)


def _side_by_side(sides: Sequence[Side], whole: bool) -> str:
    longest = max(len(side.lines) for side in sides)
    overflow = min((side.overflow for side in sides if side.overflow is not None), default=0)
    start = 0 if whole else max(0, overflow - _BEFORE)
    end = longest if whole else min(longest, max(overflow + _AFTER, start + _BEFORE // 2))
    columns = [
        [
            f"live {_title(side)}",
            *(
                f"{side.live[at]:>3}{'!' if side.live[at] > side.room[at] else ' '} "
                + side.lines[at][: None if whole else _WIDEST_LINE]
                for at in range(start, min(end, len(side.lines)))
            ),
        ]
        for side in sides
    ]
    columns.insert(0, ["line", *(f"{line:>4}" for line in range(start, end))])
    widths = [max(map(len, column)) for column in columns]
    rows = [
        " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in zip_longest(*columns, fillvalue="")
    ]
    legend = "! marks more live values than registers."
    if (start, end) != (0, longest):
        legend += f" These are lines {start} to {end - 1} of {longest}; --schedule shows all."
    return "\n".join([*rows, "", legend])


def _fix_row(result: Result) -> tuple[str | int | None, ...]:
    assert result.real
    real, right = result.real, BYTES_WORDS[result.bytes_right]
    return result.fix, result.cpu, real.outcome, real.stack, real.spill, real.instructions, right


def _charts(sides: Sequence[Side]) -> str:
    drawn = [(_title(side), side, _lanes(side)) for side in sides]
    return (
        templates()
        .get_template("pressure.html")
        .render(
            sides=drawn,
            registers=REGISTER_COUNT,
            top=max([REGISTER_COUNT + 2, *(lane + 1 for *_, lanes in drawn for *_, lane in lanes)]),
        )
    )


def _lanes(side: Side) -> list[tuple[int, int, int, int]]:
    """Each live range as its register, first line, last line, and the lowest lane that is free."""
    free_from: list[int] = []
    placed = []
    stretches = [(*span, register) for register, spans in side.ranges.items() for span in spans]
    for first, last, register in sorted(stretches):
        lane = next((n for n, end in enumerate(free_from) if end <= first), len(free_from))
        free_from[lane : lane + 1] = [last]
        placed.append((register, first, last, lane))
    return placed
