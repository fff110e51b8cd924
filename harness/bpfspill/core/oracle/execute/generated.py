"""Runs a generated program's compiled code, to compare with what its tree gives."""

from functools import partial

from bpfspill.core.inputs.generator.externals import EXTERNALS, LOOKUP
from bpfspill.core.inputs.generator.inputs import Inputs, Outcome
from bpfspill.core.inputs.generator.tree import External, Program
from bpfspill.core.oracle.execute.executable import Executable
from bpfspill.core.oracle.execute.process import Mock, Pointer, Process

_NAMES = {callee.number or callee.name: callee.name for callee in EXTERNALS}
_PARAMETERS = {
    callee: [kind.bits if kind else Pointer() for kind in callee.parameters] for callee in EXTERNALS
}


def run_generated(executable: Executable, program: Program, inputs: Inputs) -> Outcome:
    """For right code it equals `evaluate(program, inputs, big_endian)`. It may raise Fault."""
    map_value = bytearray(inputs.map_value)
    map_address = 0

    def answer(callee: External, process: Process, arguments: list[int]) -> int:
        nonlocal map_value, map_address
        number = len(process.calls) - 1
        if callee is LOOKUP:
            if not map_address:
                region = process.memory.add("map value", inputs.map_value, 8)
                map_value, map_address = region.data, region.address
            return map_address if inputs.finds(number) else 0
        if None in callee.parameters:
            size = arguments[1] % 2**32
            process.memory.view(arguments[0], size)[:] = inputs.filling(number, size)
        return inputs.answer(number)

    mocks = {
        callee.number or callee.name: Mock(
            parameters, partial(answer, callee), callee.result.bits if callee.result else 64
        )
        for callee, parameters in _PARAMETERS.items()
    }
    entry = program.entry
    run = executable.run(entry.name, inputs.arguments, mocks, seed=inputs.answer(0))
    calls = tuple((_NAMES[callee], arguments) for callee, arguments in run.calls)
    return Outcome(
        entry.result.wrap(run.result), (*run.buffers, bytes(map_value)), run.globals, calls
    )
