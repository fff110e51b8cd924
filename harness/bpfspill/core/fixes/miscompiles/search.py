"""Runs the table's detectors and workarounds on a module."""

from collections.abc import Callable, Container, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from bpfmodel.behaviours import DUMPS_IR_TO_FILES
from bpfspill.core.faults import Fault
from bpfspill.core.fixes.miscompiles.backend import Backend
from bpfspill.core.fixes.miscompiles.table import MISCOMPILES, Miscompile, Optimise, row_of
from bpfspill.llvm.ir_dump import EARLY, OPTIMISED, dump_flags, read_early_dumps

if TYPE_CHECKING:
    from bpfspill.core.fixes.miscompiles.evidence import Evidence
    from bpfspill.llvm.formats.ir import Module

# Runs the backend on IR, with further clang flags, and gives what -stop-before=finalize-isel
# writes, unless the flags have a -stop-after: also after an error, and nothing if the backend dies.
Select = Callable[[str, tuple[str, ...]], str]


class Repair(NamedTuple):
    ir: str
    # For the backend's run on that IR.
    flags: tuple[str, ...]
    # What is still wrong.
    left: list[Fault]


class _Handler(Protocol):
    def detect(self, evidence: "Evidence") -> Iterable[Fault]: ...

    def rewrite(self, evidence: "Evidence", functions: set[str], library: Container[str]) -> str:
        """The module's IR without the fault in those functions, as far as that can be done."""

    def marked(self, ir: str, early_ir: str, optimise: Optimise) -> str:
        """The IR, with an attribute on each function that `detect` is to report."""


def suspects(backend: Backend, ir: str, early_ir: str | None = "") -> list[Miscompile]:
    """The rows that the IR's text doesn't rule out. Its metadata may be missing.

    IR that isn't from `with_marks` needs its early dumps too, or None if they couldn't be had.
    """
    rows = [row for row in MISCOMPILES if row.applies_to(backend)]
    seen = {sign: sign(backend, ir) for sign in {row.sign for row in rows} if sign}
    return [
        row
        for row in rows
        if (row.sign and seen[row.sign])
        or (row.early_sign and (early_ir is None or row.early_sign(early_ir)))
    ]


def moments_to_dump(backend: Backend) -> list[str]:
    """Those of the dumps that `suspects` reads; none if the release can't write them to files."""
    if not backend.has(DUMPS_IR_TO_FILES):
        return []
    is_early = any(row.early_sign and row.applies_to(backend) for row in MISCOMPILES)
    return [OPTIMISED, EARLY] if is_early else [OPTIMISED]


def find(
    module: "Module", backend: Backend, select: Select, has_witness: bool = False
) -> list[Fault]:
    """The known miscompiles that the backend makes of optimised IR.

    Raises InputError if it can't tell, as when the backend dies.
    A wrapped jump shows only in the object; `wrapped_jumps` finds that.
    """
    rows = suspects(backend, module.text)
    if not rows:
        return []
    evidence = _evidence(module, backend, select)._replace(has_witness=has_witness)
    kinds = {row.kind for row in rows}
    found = (fault for handler in _handlers(rows) for fault in handler.detect(evidence))
    return list(dict.fromkeys(fault for fault in found if fault.kind in kinds))


def work_around(
    module: "Module",
    backend: Backend,
    select: Select,
    faults: list[Fault],
    library: Container[str] = (),
) -> Repair:
    """Avoids the faults that `find` gave. `library` has the functions that the runtime defines."""
    from bpfspill.llvm.formats.ir import Module

    ir = module.text
    for name in dict.fromkeys(row.module for row in map(row_of, faults) if row.workaround):
        functions = {fault.function for fault in faults if row_of(fault).module == name}
        ir = _handler(name).rewrite(_evidence(module, backend, select), functions, library)
        module = Module(ir)
    left = find(module, backend, select)
    flags = tuple(flag for row in dict.fromkeys(map(row_of, left)) for flag in row.flags)
    if flags:
        left = find(module, backend, lambda text, more: select(text, (*more, *flags)))
    return Repair(ir, flags, left)


def with_marks(backend: Backend, optimise: Optimise) -> str:
    """A source's optimised IR, with a note of what only other runs of the optimiser can tell.

    Most files need no such run.
    """
    is_early = EARLY in moments_to_dump(backend)
    ir, early_ir = _with_early_ir(optimise) if is_early else (optimise(()), "")
    for row in suspects(backend, ir, early_ir):
        if row.needs_source:
            ir = _handler(row.module).marked(ir, early_ir, optimise)
    return ir


def _with_early_ir(optimise: Optimise) -> tuple[str, str]:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="bpfspill-") as folder:
        flags = dump_flags(folder, EARLY)
        # Clang may have been told to record its command line.
        ir = optimise(tuple(flags)).replace(" " + " ".join(flags), "")
        return ir, read_early_dumps(folder)


def _evidence(module: "Module", backend: Backend, select: Select) -> "Evidence":
    from bpfspill.core.fixes.miscompiles.evidence import Evidence

    return Evidence(module, backend, select)


def _handlers(rows: list[Miscompile]) -> list[_Handler]:
    return [_handler(name) for name in dict.fromkeys(row.module for row in rows)]


def _handler(name: str) -> _Handler:
    return cast(_Handler, import_module(f"{__package__}.{name}"))
