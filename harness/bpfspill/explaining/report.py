"""A whole explanation, for a person to read and as JSON."""

from collections.abc import Iterator

from bpfspill.explaining.api import Explanation
from bpfspill.explaining.backend import Backend
from bpfspill.explaining.backend_report import backend_data, backend_parts
from bpfspill.explaining.program_report import program_data, program_parts
from bpfspill.report.document import Heading, Paragraph, Part


def explanation_data(found: Explanation) -> dict[str, object]:
    backend = backend_data(_backend(found))
    if found.program is None:
        return backend
    return program_data(found.program) | ({"backend": backend} if found.results else {})


def explanation_parts(found: Explanation, whole: bool) -> Iterator[Part]:
    if found.program:
        yield from program_parts(found.program)
        if not found.results:
            yield from (Paragraph(f"No schedules: {each.reason}.") for each in found.skipped)
            return
        yield Heading("Inside the backend")
    yield from backend_parts(_backend(found), whole)


def _backend(found: Explanation) -> Backend:
    return Backend(found.results, found.sides, found.fixes, found.mechanism, found.skipped)
