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
_MOST_ARGUMENTS = 9
_NEVER_INLINED = "static __attribute__((noinline))"
_GLOBAL = ("__attribute__((noinline))", "__attribute__((weak))")
_ALWAYS_INLINED = "static inline __attribute__((always_inline))"


def draw_program(rng: Random, name: str = "f", options: Options | None = None) -> Program:
    """The same state of `rng` and the same options give the same program."""
    features, size, pressure, members = options or Options()
    size = rng.choice((6, 10, 15, 20, 30, 40, 60)) if size is None else size
    pressure = rng.randint(2, 14) if pressure is None else pressure
    objects = Objects(rng, features, name)
    record = objects.struct(members or rng.randint(6, 12), (0, 0, 0, 4, 8))
    variables = objects.globals(record)
    callees: list[Function] = []

    def function(name: str, result: Int, size: int, pressure: int, wide: bool = False) -> Function:
        values = Expressions(objects)
        pointers = [
            Object(objects.name("p"), record, Storage.POINTER) for _ in range(rng.randint(1, 2))
        ]
        most = _MOST_ARGUMENTS if Feature.STACK_ARGUMENTS in features else _ARGUMENT_REGISTERS
        integers = rng.randint(1, most - len(pointers))
        values.variables = [Variable(objects.type(), objects.name("v")) for _ in range(integers)]
        if wide and len(pointers) + integers + 2 <= most:
            at = rng.randint(0, integers)
            values.variables.insert(at, Variable(objects.type_of(128), objects.name("v")))
        values.memory = [*variables, *pointers, *pointers]
        parameters: Sequence[Variable | Object] = [*pointers, *values.variables]
        body = Statements(values, result, tuple(callees), size).function_body(pressure)
        return Function(name, result, tuple(parameters), body)

    specifiers = (_NEVER_INLINED, _NEVER_INLINED, _ALWAYS_INLINED) * (
        Feature.STATIC_CALLS in features
    ) + _GLOBAL * (Feature.GLOBAL_CALLS in features)
    for _ in range(rng.randrange(3) if specifiers else 0):
        callee = function(
            objects.name(f"{name}_s"),
            objects.type_of(128) if objects.sometimes(Feature.WIDE_CALLS, 3) else objects.type(),
            rng.randint(0, size // 5),
            rng.randrange(3),
            wide=objects.sometimes(Feature.WIDE_CALLS, 2),
        )
        callees.append(callee._replace(specifiers=rng.choice(specifiers)))
    result = objects.type() if rng.randrange(3) == 2 else U64
    return Program(function(name, result, size, pressure), tuple(callees), tuple(variables), record)
