"""The optimiser's own library call that lands in the program's static function.

It makes `strlen` of a loop, or `memchr` of a search in a constant string, and binds the call to a
static function of that name. By then it may have specialised that for the callers that it knew.

The finished IR no longer shows which call was made up, nor its lost arguments. So the front end
runs again on a control, in which the name is no builtin, and the callee is marked if that has fewer
calls. From release 21 the optimiser leaves a mark itself, which serves for IR without a source:
`nocallback`, an attribute of library functions that no analysis of a body infers.
"""

import re
from collections.abc import Iterator

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles.evidence import Evidence
from bpfspill.core.fixes.miscompiles.signs import IDIOM_PARAMETERS, static_idioms
from bpfspill.core.fixes.miscompiles.table import Optimise
from bpfspill.llvm.formats.ir import Function, Module

_MARK = '"has-made-up-caller"'


def marked(ir: str, _early_ir: str, optimise: Optimise) -> str:
    module = Module(ir)
    for callee in _specialised(module):
        real = module.functions
        control = Module(optimise((f"-fno-builtin-{callee.name}",))).functions
        calls = re.compile(rf" @{callee.name}[( ]").findall
        allowed = {name: len(calls(function.text)) for name, function in control.items()}
        if any(len(calls(each.text)) > allowed.get(name, 0) for name, each in real.items()):
            ir = ir.replace(callee.header, callee.header_with(_MARK))
    return ir


def detect(evidence: Evidence) -> Iterator[Fault]:
    for callee in _specialised(evidence.module):
        said = f"{callee.header} {callee.attributes}"
        if _MARK in said or "nocallback" in said:
            message = (
                f"the optimiser has made up a call to {callee.name}, which goes to this static"
                f" {callee.name} although it has been optimised for other arguments"
            )
            yield Fault(Kind.CAPTURED_IDIOM, callee.name, message, callee=callee.name)


def _specialised(module: Module) -> Iterator[Function]:
    for callee in (module.functions[name] for name in static_idioms(module.text)):
        read = [each for each in callee.parameters.values() if callee.users(each.value)]
        is_narrowed = any(each.has("range") for each in read)
        is_whole = len(read) == IDIOM_PARAMETERS[callee.name] and not is_narrowed
        # With typed pointers, a call that has other arguments goes through a cast.
        is_cast = f" @{callee.name} to " in module.text
        if (callee.has_only_known_callers or is_cast) and not is_whole:
            yield callee
