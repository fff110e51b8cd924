"""Draws a whole program: its types, its globals, its static functions and its entry."""

from collections.abc import Sequence
from random import Random

from bpfspill.core.inputs.generator.expressions import Expressions
from bpfspill.core.inputs.generator.integers import U64, Int
from bpfspill.core.inputs.generator.objects import Objects
from bpfspill.core.inputs.generator.options import Feature, Options
from bpfspill.core.inputs.generator.statements import Statements
from bpfspill.core.inputs.generator.tree import Function, Object, Program, Storage, Variable

_ARGUMENT_REGISTERS = 5
_NEVER_INLINED = "static __attribute__((noinline))"
_ALWAYS_INLINED = "static inline __attribute__((always_inline))"


def draw_program(rng: Random, name: str = "f", options: Options | None = None) -> Program:
    """The same state of `rng` and the same options give the same program."""
    features, size, pressure = options or Options()
    size = rng.choice((6, 10, 15, 20, 30, 40, 60)) if size is None else size
    pressure = rng.randint(2, 14) if pressure is None else pressure
    objects = Objects(rng, features, name)
    record = objects.struct(rng.randint(6, 12), (0, 0, 0, 4, 8))
    variables = objects.globals()
    callees: list[Function] = []

    def function(name: str, result: Int, size: int, pressure: int) -> Function:
        values = Expressions(objects)
        pointers = [
            Object(objects.name("p"), record, Storage.POINTER) for _ in range(rng.randint(1, 2))
        ]
        integers = rng.randint(1, _ARGUMENT_REGISTERS - len(pointers))
        values.variables = [Variable(objects.type(), objects.name("v")) for _ in range(integers)]
        values.memory = [*variables, *pointers, *pointers]
        parameters: Sequence[Variable | Object] = [*pointers, *values.variables]
        body = Statements(values, result, tuple(callees), size).function_body(pressure)
        return Function(name, result, tuple(parameters), body)

    for _ in range(rng.randrange(3) if Feature.STATIC_CALLS in features else 0):
        callee = function(
            objects.name(f"{name}_s"), objects.type(), rng.randint(0, size // 5), rng.randrange(3)
        )
        specifiers = rng.choice((_NEVER_INLINED, _NEVER_INLINED, _ALWAYS_INLINED))
        callees.append(callee._replace(specifiers=specifiers))
    result = objects.type() if rng.randrange(3) == 2 else U64
    return Program(function(name, result, size, pressure), tuple(callees), tuple(variables), record)
