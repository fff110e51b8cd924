"""Follows one function's code, and its callees' wherever a pointer of interest goes into one.

There are three degrees of care. The first tracks only pointers, the second numbers too, and both
join the paths that meet. The third keeps paths apart as the verifier does, which can take any
time, so every walk has a budget of steps.
"""

from typing import Final

from bpfspill.core.verifier.branches import branch
from bpfspill.core.verifier.buffers import check_buffer, result_of, use_buffers
from bpfspill.core.verifier.handing import escape, leads_anywhere, lose, pass_over
from bpfspill.core.verifier.helpers import (
    ARGUMENT_REGISTERS,
    CALLBACK_REGISTERS,
    HELPER_COUNT,
    LOOP,
    TIMER_SET_CALLBACK,
    deferred_callback_register,
)
from bpfspill.core.verifier.program import Body, Program, members
from bpfspill.core.verifier.state import (
    CHECKED_BYTES,
    REGISTERS,
    JoiningQueue,
    PathQueue,
    Queue,
    State,
)
from bpfspill.core.verifier.step import PATHS, Stepper
from bpfspill.core.verifier.trace import Trace
from bpfspill.core.verifier.truncation import context_of
from bpfspill.core.verifier.values import (
    CODE,
    EXEMPT,
    FRAME,
    MIXED,
    NUMBER,
    SPAN,
    Value,
    constant,
)
from bpfspill.llvm.formats.instructions import (
    CALL,
    CALL_REGISTER,
    EXIT,
    FRAME_POINTER,
    JUMP,
    JUMP_REGISTER,
    LONG_JUMP,
    MAY_GOTO,
)

# No kernel allows a longer chain.
_MOST_LEVELS: Final = 32
# What it costs to queue a state, in instructions.
_STEPS_A_BLOCK: Final = 8
_MOST_TURNS_UNROLLED: Final = 64
# In a set of things to call: no helper has the number 0, so it stands for anything else.
_UNTRACED: Final = 1


class Walker:
    def __init__(self, program: Program, care: int) -> None:
        self._program = program
        self._care = care
        self._steps_left = 0
        self._failures = 0
        self._active: list[int] = []
        # A function is walked once for each state that it is called in.
        self._walked: dict[object, Trace] = {}

    def walk(self, body: Body, steps: int) -> Trace:
        """Each walk that runs out of steps halves the budget of the next, down to a sixteenth."""
        self._steps_left = steps >> min(self._failures, 4)
        state = State([None] * REGISTERS, {})
        if not body.is_called:
            state.registers[1] = context_of(body.program_type)
        trace = self._function(body, state)
        self._failures += 0 if trace.complete else 1
        return trace

    def _function(self, body: Body, entry: State) -> Trace:
        stepper = Stepper(self._program, body, len(self._active), self._care)
        entry.registers[FRAME_POINTER] = stepper.frame
        queue: Queue = PathQueue() if self._care == PATHS else JoiningQueue(body.blocks)
        if body.code:
            queue.add(0, entry)
        self._active.append(body.number)
        reached: set[int] = set()
        while (point := queue.take()) is not None:
            if self._steps_left < 0:
                stepper.trace.complete = False
                break
            reached.add(self._block(stepper, point[0], point[1], queue))
        self._active.pop()
        stepper.trace.skips_code = len(reached) < len(body.blocks.order)
        return stepper.trace

    def _block(self, stepper: Stepper, index: int, state: State, queue: Queue) -> int:
        """Runs to the block's end, which it gives, and queues the ways on from there."""
        body = stepper.body
        end = body.blocks.end_of(index)
        self._steps_left -= end - index + _STEPS_A_BLOCK
        while (index := stepper.advance(index, end, state)) < end:
            if body.code[index].opcode not in (CALL, CALL_REGISTER):
                self._jump(stepper, index, state, queue)
                return end
            states = self._call(stepper, index, state)
            index += 1
            if not states or index == len(body.code):
                return end
            state = states.pop()
            for other in states:
                if self._care == PATHS:
                    queue.add(index, other)
                else:
                    state.absorb(other, False)
        if end < len(body.code):
            queue.add(end, state)
        return end

    def _jump(self, stepper: Stepper, index: int, state: State, queue: Queue) -> None:
        body = stepper.body
        opcode, _, _, offset, imm = body.code[index]
        if opcode == EXIT:
            stepper.leave(index, state)
            return
        if opcode == JUMP_REGISTER:
            for target in body.blocks.table_targets:
                queue.add(target, state.copy())
            return
        taken: State | None = state
        passed: State | None = None
        if opcode == MAY_GOTO:
            passed = state.copy()
        elif opcode not in (JUMP, LONG_JUMP):
            taken, passed = branch(stepper, index, state)
        target = index + 1 + (imm if opcode == LONG_JUMP else offset)
        if taken is not None and target in body.blocks.rank:
            queue.add(target, taken)
        if passed is not None and index + 1 < len(body.code):
            queue.add(index + 1, passed)

    def _call(self, stepper: Stepper, index: int, state: State) -> list[State]:
        opcode, dst, src, _, imm = stepper.body.code[index]
        if opcode == CALL:
            helper = imm if not src and 0 < imm < HELPER_COUNT else 0
            return self._run(stepper, index, stepper.body.callees.get(index, helper), state)
        # LLVM before 19 puts the register's number in the immediate.
        callee = state.registers[dst or imm & 15]
        targets = _targets(callee)
        is_mixed = targets and callee is not None and callee.doubts & MIXED
        stepper.trace.runs(stepper.first_site + index, targets | (_UNTRACED if is_mixed else 0))
        if not targets:
            lose(stepper, index, state.registers[1 : ARGUMENT_REGISTERS + 1], state)
        states: list[State] = []
        for target in members(targets) or [0]:
            states += self._run(stepper, index, target, state.copy())
        return states

    def _run(self, stepper: Stepper, index: int, target: int, state: State) -> list[State]:
        callee = self._program.body(target)
        if callee is not None:
            return self._local_call(stepper, index, callee, state)
        states = [state]
        if target >= HELPER_COUNT:
            name = self._program.name(target)
            if register := deferred_callback_register(name):
                stepper.trace.deferred |= _targets(state.registers[register])
            elif name not in self._program.btf.kfuncs:
                escape(stepper, target, state)
        elif target == TIMER_SET_CALLBACK:
            stepper.trace.deferred |= _targets(state.registers[2])
        elif target in CALLBACK_REGISTERS:
            states = self._callback(stepper, index, target, state)
        for each in states:
            use_buffers(stepper, index, target, each)
            _return(each, result_of(stepper, target))
        return states

    def _local_call(self, stepper: Stepper, index: int, callee: Body, state: State) -> list[State]:
        arguments = state.registers[1 : ARGUMENT_REGISTERS + 1]
        if self._program.is_verified_apart(callee):
            self._hand_to_global(stepper, index, callee, arguments, state)
        enters = bool(callee.outline.stack_arguments) or callee.may_pick_callback
        if enters or leads_anywhere(arguments, state):
            return self._enter(stepper, callee, arguments, state)
        pass_over(arguments, state)
        _return(state, None)
        return [state]

    def _hand_to_global(
        self,
        stepper: Stepper,
        index: int,
        callee: Body,
        arguments: list[Value | None],
        state: State,
    ) -> None:
        """The verifier checks each pointer against the type of its parameter, and no further."""
        for position, value in enumerate(arguments):
            if value is not None and value.kind == FRAME:
                stepper.use(value, 0, index)
                sizes = self._program.btf.pointee_sizes.get(callee.function.name, [])
                if position < len(sizes) and sizes[position]:
                    check_buffer(stepper, index, value, constant(sizes[position]), state)
                arguments[position] = value = value.copy()
                value.doubts |= EXEMPT

    def _callback(self, stepper: Stepper, index: int, helper: int, state: State) -> list[State]:
        """The states after any number of turns."""
        function, context, parameter = CALLBACK_REGISTERS[helper]
        targets = _targets(state.registers[function])
        stepper.trace.runs(stepper.first_site + index, targets)
        arguments: list[Value | None] = [None] * ARGUMENT_REGISTERS
        arguments[parameter - 1] = state.registers[context]
        bodies = [self._program.body(each) for each in members(targets)]
        callbacks = [each for each in bodies if each is not None]
        if not leads_anywhere(arguments, state):
            pass_over(arguments, state)
            return [state]
        if not callbacks or len(callbacks) < len(bodies):
            lose(stepper, index, arguments, state)
        count = state.registers[1]
        limit = count.scalar.half.unsigned[1] if helper == LOOP and count is not None else -1
        unrolls = self._care == PATHS and 0 <= limit <= _MOST_TURNS_UNROLLED
        state.unshare()
        turns, changed = 0, True
        while changed and not (unrolls and turns == limit):
            changed, turns = False, turns + 1
            for body in callbacks:
                for after in self._enter(stepper, body, arguments, state.copy()):
                    after.registers = state.registers
                    changed = state.absorb(after, turns > 1 and not unrolls) or changed
        return [state]

    def _enter(
        self, stepper: Stepper, callee: Body, arguments: list[Value | None], state: State
    ) -> list[State]:
        level = len(self._active)
        if callee.number in self._active or level >= _MOST_LEVELS:
            lose(stepper, 0, arguments, state)
            _return(state, None)
            return [state]
        entry = State([None] * REGISTERS, state.slots)
        entry.registers[1 : ARGUMENT_REGISTERS + 1] = arguments
        entry.registers[CHECKED_BYTES:] = state.registers[CHECKED_BYTES:]
        key = callee.number, level, entry.key()
        self._steps_left -= _STEPS_A_BLOCK
        trace = self._walked.get(key)
        if trace is None:
            # The result serves other calls, in which equal numbers need not be the same one.
            entry.unshare()
            trace = self._function(callee, entry)
            trace.exits = self._merged_exits(trace.exits, level)
            if trace.complete:
                self._walked[key] = trace
        stepper.trace.include(callee.number, trace)
        states = []
        for left in trace.exits:
            after = left.copy()
            if stepper.numbers:
                after.unshare()
            after.registers[1:CHECKED_BYTES] = state.registers[1:CHECKED_BYTES]
            _return(after, after.registers[0])
            states.append(after)
        return states

    def _merged_exits(self, exits: list[State], level: int) -> list[State]:
        distinct: dict[object, State] = {}
        for state in exits:
            state.drop_frame(level * SPAN)
            state.registers[1:CHECKED_BYTES] = [None] * (CHECKED_BYTES - 1)
            first = distinct.setdefault(state.key() if self._care == PATHS else None, state)
            if first is not state:
                first.absorb(state, False)
        return list(distinct.values())


def _targets(value: Value | None) -> int:
    if value is None or value.kind not in (CODE, NUMBER):
        return 0
    if value.kind == CODE:
        return value.tag
    return 1 << value.low if 0 < value.low == value.high < HELPER_COUNT else 0


def _return(state: State, result: Value | None) -> None:
    state.registers[0] = result
    for register in range(1, ARGUMENT_REGISTERS + 1):
        state.registers[register] = None
