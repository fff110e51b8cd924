"""What a real compiler did with one function."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from bpfmodel.figures import Figures
from bpfmodel.mir import Function
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.oracle.execute import Fault
from bpfspill.core.oracle.kernel import Opinion
from bpfspill.llvm.formats.ir.tokens import plain_name
from bpfspill.llvm.formats.mir import parse_function

_SYMBOL = re.compile(r'@(?:"[^"\n]*"|[-\w.$]+)')


class Observation(NamedTuple):
    figures: Figures
    # The code as it left instruction selection.
    function: Function | None = None
    executed: bool = False
    fault: Fault | None = None
    notes: tuple[str, ...] = ()
    # Why the sched fix couldn't be applied: the real instructions weren't the model's.
    refusal: Disagreement | None = None
    kernel: Opinion | None = None


def as_case_function(body: str, symbols: Mapping[str, str]) -> Function:
    """Real machine IR, with the global of each role named as the model names it."""
    names = {symbol: role if role == "use" else f"f_{role}" for role, symbol in symbols.items()}

    def renamed(symbol: re.Match[str]) -> str:
        name = names.get(plain_name(symbol[0]))
        return f"@{name}" if name else symbol[0]

    return parse_function("f", _SYMBOL.sub(renamed, body) if names else body)


def is_runnable(figures: Figures) -> bool:
    return not {"crash", "timeout", "rejected", "libcall"}.intersection(figures.problems)
