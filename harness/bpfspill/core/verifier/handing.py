"""What a callee can get hold of through its arguments, and what it may do if it isn't entered."""

from bpfspill.core.verifier.helpers import (
    ARGUMENT_REGISTERS,
)
from bpfspill.core.verifier.state import (
    State,
)
from bpfspill.core.verifier.step import Stepper
from bpfspill.core.verifier.truncation import NO_PACKET
from bpfspill.core.verifier.values import (
    CODE,
    CONTEXT,
    DATA,
    FRAME,
    HALF_SPAN,
    MAP,
    NUMBER,
    VAGUE,
    Value,
    anything,
    moved,
    top_of,
)


def leads_anywhere(arguments: list[Value | None], state: State) -> bool:
    """Whether a callee can get hold of anything that matters to the function under study."""
    reaches_slots = False
    for value in arguments:
        if value is not None:
            if _matters(value):
                return True
            reaches_slots = reaches_slots or value.kind == FRAME
    return reaches_slots and any(at > HALF_SPAN and _matters(v) for at, v in state.slots.items())


def _matters(value: Value) -> bool:
    if value.kind == FRAME:
        return value.low < HALF_SPAN
    if value.kind in (NUMBER, MAP) or (value.kind == CONTEXT and value.tag == NO_PACKET):
        return False
    return value.kind >= DATA or not value.doubts & VAGUE


def pass_over(arguments: list[Value | None], state: State) -> None:
    """A callee that isn't entered may still write to the frames of those that were."""
    for value in arguments:
        if value is not None and value.kind == FRAME:
            state.forget(value.low, top_of(value.high))


def escape(stepper: Stepper, callee: int, state: State) -> None:
    """The callee is in another file, so it is taken to stay within the variables it is given."""
    arguments = state.registers[1 : ARGUMENT_REGISTERS + 1]
    for argument in arguments:
        if argument is not None and argument.kind == CODE:
            stepper.trace.hands(callee, argument.tag)
    for value in _handed_over(arguments, state):
        if value.low < HALF_SPAN:
            stepper.trace.escapes.add(value.low)


def lose(stepper: Stepper, index: int, arguments: list[Value | None], state: State) -> None:
    """The callee isn't known, so it may go anywhere in the frame that it gets a pointer into."""
    for value in _handed_over(arguments, state):
        lost = moved(value, anything(VAGUE))
        lost.doubts = VAGUE
        stepper.use(lost, 0, index)


def _handed_over(arguments: list[Value | None], state: State) -> list[Value]:
    """The stack pointers that a callee gets, and those that it can load through them."""
    frames = [value for value in arguments if value is not None and value.kind == FRAME]
    return frames + [each for each in state.slots.values() if frames and each.kind == FRAME]
