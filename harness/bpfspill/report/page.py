"""Self-contained HTML pages. Templates escape everything that they are given."""

from collections.abc import Iterable, Sequence
from functools import cache

import jinja2

from bpfmodel.outcome import OUTCOMES, Outcome
from bpfspill.report.document import Cell, Graded, Heading, Part, Table
from bpfspill.report.glossary import FAULT_MEANINGS, OUTCOME_MEANINGS
from bpfspill.report.render import cell_text, is_numeric, printable


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bpfspill.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell_text=cell_text, printable=printable)
    environment.globals.update(is_numeric=is_numeric, kind=lambda part: type(part).__name__)
    environment.globals.update(grade=_grade, meanings=OUTCOME_MEANINGS, faults=FAULT_MEANINGS)
    return environment


def page(title: str, parts: Iterable[Part]) -> str:
    parts = list(parts)
    template = templates().get_template("page.html")
    return template.render(title=title, parts=parts, outcomes=_outcomes_in(parts))


def _grade(cell: Cell) -> str:
    """The outcome that colours a cell, if any."""
    return cell.outcome if isinstance(cell, Graded) else cell if isinstance(cell, Outcome) else ""


def _outcomes_in(parts: Sequence[Part]) -> list[Outcome]:
    rows = (row for part in parts if isinstance(part, Table) for row in part.rows)
    used = {_grade(cell) for row in rows for cell in row}
    used.update(part.outcome for part in parts if isinstance(part, Heading))
    return [outcome for outcome in OUTCOMES if outcome in used]
