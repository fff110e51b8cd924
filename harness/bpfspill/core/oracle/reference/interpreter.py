"""Runs the functions of one module."""

from collections.abc import Container, Mapping, Sequence

from bpfspill.core.oracle.reference.assembly import Exit
from bpfspill.core.oracle.reference.environment import Environment
from bpfspill.core.oracle.reference.globals import Globals
from bpfspill.core.oracle.reference.integers import resize
from bpfspill.core.oracle.reference.memory import Memory
from bpfspill.core.oracle.reference.operations import computation
from bpfspill.core.oracle.reference.routine import Block, Routine
from bpfspill.core.oracle.reference.storage import Storage
from bpfspill.core.oracle.reference.values import Discarded, Unsupported, Value, width
from bpfspill.llvm.formats.ir import Module

# More than any kernel allows.
_MAX_FRAMES = 32


class TooLong(Discarded):
    pass


class Interpreter:
    """Keeps what it has translated. The rest of its state is that of the last run."""

    environment: Environment
    memory: Memory

    def __init__(self, module: Module, barred: Mapping[str, str] | None = None) -> None:
        """`barred` says, of each function that no run may enter, why not."""
        self.module, self.order = module, module.layout.byte_order
        self.globals = Globals(module, lambda expression: computation(expression, self.order))
        self._barred = barred or {}
        self._routines: dict[str, Routine] = {}
        # The blocks that the environment needn't hear of.
        self.settled: Container[Block] = ()
        self.steps = self._step_limit = self._frames = 0
        # Those of the functions that are running, and the most bytes that they have come to.
        self.locals: list[Storage] = []
        self.local_bytes = 0
        # The functions that the run has entered, in order.
        self.entered: dict[str, None] = {}

    def routine(self, name: str) -> Routine:
        if name in self._barred:
            raise Discarded(f"it calls {name}, and {self._barred[name]}")
        if name not in self._routines:
            self._routines[name] = Routine(self, self.module.functions[name])
        return self._routines[name]

    def start(self, environment: Environment, step_limit: int) -> None:
        self.environment, self.memory = environment, Memory(self.globals, environment)
        self.steps, self._step_limit, self._frames = 0, step_limit, 0
        self.locals, self.local_bytes, self.entered = [], 0, {}

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._step_limit:
            self.steps = self._step_limit
            raise TooLong("it doesn't return within the limit on steps")

    def enter(self, routine: Routine, arguments: Sequence[Value]) -> Value:
        """Gives the function's result. Raises Discarded, and may raise IrError."""
        if self._frames == _MAX_FRAMES:
            raise Discarded(f"its calls nest more than {_MAX_FRAMES} deep")
        self.entered[routine.function.name] = None
        frame = routine.template.copy()
        for slot, (site, value) in enumerate(zip(routine.parameters, arguments, strict=True), 1):
            frame[slot] = site.promise.kept(value)
        self._frames += 1
        outer = len(self.locals)
        try:
            result = self._run(routine, frame)
        except Exit as exit:
            held = routine.function.signature.result
            if held.kind != "void" and not held.is_scalar:
                raise Unsupported(f"an exit in inline asm that returns {held}") from None
            result = resize(64, width(held))(exit.result) if held.size else 0
        self._frames -= 1
        self.local_bytes = max(self.local_bytes, sum(each.size for each in self.locals))
        while len(self.locals) > outer:
            self.locals.pop().is_alive = False
        return routine.result.kept(result)

    def _run(self, routine: Routine, frame: list[Value]) -> Value:
        blocks, template, settled = routine.blocks, routine.template, self.settled
        label, previous = routine.function.entry, ""
        while True:
            block = blocks.get(label) or routine.translate(label)
            if len(frame) < len(template):
                frame += template[len(frame) :]
            self.spend(block.cost)
            if block.entries:
                slots, read = block.entries[previous]
                for slot, value in zip(slots, read(frame), strict=True):
                    frame[slot] = value
            for slot, operation, read in block.steps:
                frame[slot] = operation(*read(frame))
            if block not in settled:
                self.environment.leaves(block, frame)
            if block.jump is None:
                return frame[block.operand]
            label, previous = block.jump(frame), label
