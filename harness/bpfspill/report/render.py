"""Writes a report in the chosen format."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TextIO

from bpfspill.report.document import (
    JSON_FORMAT,
    Cell,
    Figure,
    Graded,
    Heading,
    Listing,
    Paragraph,
    Part,
    Report,
    Table,
)


def write(report: Report, format_name: str, out: TextIO) -> None:
    if format_name == "json":
        _write_json(report.data, out)
    elif format_name == "html":
        from bpfspill.report.page import page

        out.write(page(report.title, report.parts))
    else:
        parts = (part.otherwise if isinstance(part, Figure) else part for part in report.parts)
        pieces = (_markdown if format_name == "markdown" else _terminal)(filter(None, parts))
        out.write("\n\n".join(pieces) + "\n")


def render(report: Report, format_name: str) -> str:
    out = io.StringIO()
    write(report, format_name, out)
    return out.getvalue()


def printable(text: str) -> str:
    """With control characters spelled out, so that they can't drive a terminal or break XML."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def cell_text(cell: Cell) -> str:
    return "-" if cell is None else printable(str(cell)).replace("\n", " ")


def is_numeric(table: Table, column: int) -> bool:
    return not any(isinstance(row[column], str | Graded) and row[column] for row in table.rows)


def _write_json(data: Mapping[str, object], out: TextIO) -> None:
    """One line for each item of a list, so that a long run is never held as one string."""
    import json

    out.write(f'{{"format": {JSON_FORMAT}')
    for key, value in data.items():
        out.write(f",\n {json.dumps(key)}: ")
        if isinstance(value, list | Iterator):
            out.write("[")
            for index, item in enumerate(value):
                out.write(("," if index else "") + "\n  " + json.dumps(item))
            out.write("]")
        else:
            out.write(json.dumps(value))
    out.write("}\n")


def _terminal(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Table):
            yield _tabulated(
                part, [[cell_text(cell) for cell in row] for row in part.rows], "simple"
            )
        elif isinstance(part, Heading):
            yield f"{printable(part.text)}\n{'=' * len(part.text)}"
        elif isinstance(part, Paragraph | Listing):
            yield printable(part.text.rstrip("\n"))


def _markdown(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Table):
            rows = [[_escaped(cell_text(cell)) for cell in row] for row in part.rows]
            headers = [_escaped(cell_text(header)) for header in part.headers]
            yield _tabulated(part._replace(headers=headers), rows, "pipe")
        elif isinstance(part, Heading):
            yield f"### {_escaped(cell_text(part.text))}"
        elif isinstance(part, Paragraph):
            lines = printable(part.text).split("\n")
            yield "  \n".join(_escaped(line.strip()) for line in lines)
        elif isinstance(part, Listing):
            fence = max(["``", *re.findall("`+", part.text)], key=len) + "`"
            yield f"{fence}\n{printable(part.text.rstrip())}\n{fence}"


def _escaped(text: str) -> str:
    """An underscore inside a word can't start emphasis, so names stay readable."""
    special = r"[\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=[-=\s])|(?<=\d)[.)](?= )"
    text = re.sub(special, r"\\\g<0>", text.replace("&", "&amp;"))
    return text.replace("<", "&lt;").replace(">", "&gt;").replace("@", "@<!-- -->")


def _tabulated(table: Table, rows: list[list[str]], style: str) -> str:
    from tabulate import tabulate  # Slow to import, and a single prediction needs no table.

    columns = range(len(table.headers)) if rows else ()
    aligns = ["right" if is_numeric(table, column) else "left" for column in columns]
    headers = [cell_text(header) for header in table.headers]
    return tabulate(rows, headers, style, disable_numparse=True, colalign=aligns or None)
