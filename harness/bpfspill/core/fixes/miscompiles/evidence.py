"""What a detector looks at: the IR, and the instructions that the backend selects for it."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from bpfmodel import mir
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles.backend import Backend
from bpfspill.llvm.formats.ir import Function, Locations, Module
from bpfspill.llvm.formats.ir.module import Span
from bpfspill.llvm.formats.mir import embedded_ir, parse_function, split_functions


class Selected(NamedTuple):
    """One machine instruction."""

    instr: mir.Instr
    detail: mir.Detail
    block: int

    @property
    def size(self) -> int:
        """The bytes that its memory operand stands for; 0 if it has none."""
        written = re.search(r"(?:load|store) (?:(\d+)|\(s(\d+)\))", self.detail.access)
        return 0 if not written else int(written[1] or 0) or (int(written[2]) + 7) // 8


class Selection:
    def __init__(self, text: str, names: Iterable[str]) -> None:
        self._text = text
        bodies = dict(split_functions(text))
        # A function is missing if the backend died, which its own compile will report.
        self.functions = {n: parse_function(n, bodies[n]) for n in names if n in bodies}

    def code(self, name: str) -> list[Selected]:
        return [
            Selected(instr, detail, block.number)
            for block in self.functions[name].blocks
            for instr, detail in zip(block.instrs, block.details, strict=True)
        ]

    def fault(self, kind: Kind, name: str, at: Selected, message: str) -> Fault:
        """Placed at the instruction's line, or else at its function's."""
        places = self._locations.of(at.detail.location) or self._locations.of_function(name)
        file, line = (places[0].file, places[0].line) if places else ("", 0)
        return Fault(kind, name, message, file, line)

    @cached_property
    def _locations(self) -> Locations:
        return Locations(Module(embedded_ir(self._text)))


class Evidence(NamedTuple):
    module: Module
    backend: Backend
    # From IR to machine IR.
    run_backend: Callable[[str], str]

    def optimises(self, function: Function) -> bool:
        return self.backend.optimises and "optnone" not in function.attributes

    def select(
        self, functions: Iterable[Function], edits: Mapping[Span, str] | None = None
    ) -> Selection:
        """Has the backend select these functions. The others are emptied, to save time."""
        names = [function.name for function in functions]
        if not names:
            return Selection("", [])
        emptied = {
            function.span: f"{function.header}\n  unreachable\n"
            for function in self.module.functions.values()
            if function.name not in names and "blockaddress(" not in self.module.text
        }
        return Selection(self.run_backend(self.module.edited({**emptied, **(edits or {})})), names)
