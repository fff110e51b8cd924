"""Self-contained HTML pages. Templates escape everything that they are given."""

from collections.abc import Iterable
from functools import cache

import jinja2

from bpfspill.report.document import Part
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
    return environment


def page(title: str, parts: Iterable[Part]) -> str:
    return templates().get_template("page.html").render(title=title, parts=parts)
