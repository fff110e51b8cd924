"""Takes every way through a program's branches, callees and callbacks, as far as a budget goes."""

from typing import Final

from bpfspill.core.helper_buffers import MAP_LOOKUP
from bpfspill.core.verifier.helpers import (
    ARGUMENT_REGISTERS,
    CALLBACK_REGISTERS,
    HELPER_COUNT,
    LOOP,
    TRAP,
)
from bpfspill.core.verifier.kernels import ARRAY_LOOKUPS_MAY_BE_SURE, Linux, most_frames
from bpfspill.core.verifier.opcodes import MOVE
from bpfspill.core.verifier.paths.calls import ARGUMENTS, call_global, call_helper, pass_over
from bpfspill.core.verifier.paths.conditions import Conditions, is_guess
from bpfspill.core.verifier.paths.findings import Findings
from bpfspill.core.verifier.paths.held import (
    LOOSE,
    NUMBER_OR_POINTER,
    SURE,
    UNSEEN,
    VAGUE,
    Held,
    known,
)
from bpfspill.core.verifier.paths.links import Links
from bpfspill.core.verifier.paths.path import Path, registers_on_entry
from bpfspill.core.verifier.paths.queues import JoinedPaths, Paths, SeparatePaths
from bpfspill.core.verifier.paths.steps import Steps
from bpfspill.core.verifier.program import Body, Program, members
from bpfspill.core.verifier.scalars import ANY
from bpfspill.core.verifier.trace import TRAPS, site_of
from bpfspill.core.verifier.truncation import context_of
from bpfspill.core.verifier.values import CODE, CONTEXT, FRAME, MAP, NUMBER
from bpfspill.llvm.formats.instructions import (
    ALU64,
    CALL,
    CALL_REGISTER,
    EXIT,
    FROM_REGISTER,
    JMP,
    JMP32,
    JUMP,
    JUMP_REGISTER,
    LONG_JUMP,
    MAY_GOTO,
    ST,
    STX,
    jump_distance,
)

# Degrees of care. Paths are joined wherever they meet, which is quick in a program of any size.
JOINED: Final = 0
# They are kept apart, and those that the verifier may not take are dropped: they can show no fault.
SURE_PATHS: Final = 1
# All are kept, which can rule a fault out.
ALL_PATHS: Final = 2

# Budgets of steps. A joined walk also gets a share for each instruction of its entry point.
_LEAST_STEPS: Final = 50_000
_JOINED_STEPS: Final = 100
# What it costs to queue a path, in instructions.
_STEPS_A_BLOCK: Final = 8
_ARRAY_KEY_BYTES: Final = 4


class Explorer:
    """A joined walk enters a callee only if it is `wanted`, gets a stack pointer or is a leaf.

    `targets` are, by site, the things that a call through a register may run.
    """

    def __init__(
        self,
        program: Program,
        linux: Linux,
        care: int,
        wanted: frozenset[int],
        targets: dict[int, int],
    ) -> None:
        self._program, self._linux, self._care = program, linux, care
        self._wanted, self._targets = wanted, targets
        self._ahead: set[int] = set()
        # The sites of the lookups that the verifier takes to be able to fail.
        self._may_miss: set[int] = set()
        self._found = Findings(care == JOINED)
        self._steps = Steps(program, linux, self._found)
        self._conditions = Conditions(linux)
        self._paths: Paths = JoinedPaths() if care == JOINED else SeparatePaths()

    def explore(self, entry: Body, asked: list[int] | None = None) -> Findings:
        """A path ends once it can't lead to any of the `asked` instructions of the entry point."""
        self._ahead = set(entry.blocks.rank) if asked is None else entry.blocks.leading_to(asked)
        steps = _LEAST_STEPS + (_JOINED_STEPS * len(entry.code) if self._care == JOINED else 0)
        if entry.code:
            self._queue(Path(entry, registers_on_entry(self._arguments(entry), 0), Links()), 0)
        while (path := self._paths.take()) is not None:
            if steps < 0:
                self._found.complete, self._found.ran_out = False, True
                break
            steps -= _STEPS_A_BLOCK + path.links.size // _STEPS_A_BLOCK
            steps -= self._block(path)
        return self._found

    def _arguments(self, entry: Body) -> list[Held]:
        if self._program.has_unknown_arguments(entry):
            return [NUMBER_OR_POINTER] * ARGUMENT_REGISTERS
        if entry.is_called or not entry.program_type:
            return []
        context = context_of(entry.program_type)
        return [Held(CONTEXT, ANY, None, VAGUE if context.doubts else SURE, context.tag)]

    def _block(self, path: Path) -> int:
        """Queues the ways on from the block's end, and gives the number of instructions run."""
        code, start = path.body.code, path.index
        if start == len(code):
            self._leave(path)
            return 0
        end = path.body.blocks.end_of(start)
        for index in range(start, end):
            path.index = index
            self._found.reached.add(path.site)
            instruction = code[index]
            if ways := self._steps.choices(path, instruction):
                for way in ways:
                    self._queue(way, 1)
                return index - start
            if instruction.opcode & 7 not in (JMP, JMP32):
                self._steps.run(path, instruction)
            elif not self._jump(path):
                return index - start
        self._queue(path, 1)
        return end - start

    def _queue(self, path: Path, distance: int) -> None:
        path.index += distance
        body = path.body
        if not 0 <= path.index < len(body.code):
            return
        if not path.callers and body.blocks.start_of(path.index) not in self._ahead:
            self._paths.note_end()
            return
        if path.is_guessed and self._care == SURE_PATHS:
            self._found.complete = False
            return
        self._steps.tidy(path)
        self._paths.add(path)

    def _jump(self, path: Path) -> bool:
        """Whether the path just goes on to the next instruction. Otherwise its ways are queued."""
        instruction = path.body.code[path.index]
        opcode, _, src, _, imm = instruction
        if opcode == CALL:
            helper = imm if not src and 0 < imm < HELPER_COUNT else 0
            return self._call(path, path.body.callees.get(path.index, helper))
        if opcode == CALL_REGISTER:
            self._call_each(path)
        elif opcode == EXIT:
            # All the ways out of a function meet just past its end.
            path.keep(1)
            path.index = len(path.body.code)
            self._paths.add(path)
        elif opcode == JUMP_REGISTER:
            path.is_guessed = True
            for target in path.body.blocks.table_targets:
                self._queue(path.copy(), target - path.index)
        elif opcode in (JUMP, LONG_JUMP, MAY_GOTO):
            if opcode == MAY_GOTO:
                self._queue(path.copy(), 1)
            self._queue(path, 1 + jump_distance(instruction))
        else:
            self._branch(path)
        return False

    def _branch(self, path: Path) -> None:
        opcode, dst, src, offset, imm = path.body.code[path.index]
        test, a = opcode & 0xF0, path.registers[dst]
        b = path.registers[src] if opcode & FROM_REGISTER else known(imm)
        taken, passed = self._ways(path.copy(), True, a, b), self._ways(path, False, a, b)
        is_open = bool(taken and passed) and not (b == known(0) and self._tests_lookup(path, dst))
        for ways, holds in [(taken, True), (passed, False)]:
            for way in ways:
                way.is_guessed |= is_open and is_guess(test, holds, a, b)
                self._queue(way, 1 + (offset if holds else 0))

    def _tests_lookup(self, path: Path, register: int) -> bool:
        """Whether the branch is the first test of a result that may be null."""
        code, start = path.body.code, path.body.blocks.start_of(path.index)
        for index in reversed(range(start, path.index)):
            opcode, dst, src, _, _ = code[index]
            if opcode in (CALL, CALL_REGISTER):
                return not register and site_of(path.body.number, index) in self._may_miss
            if dst == register and opcode & 7 not in (ST, STX):
                if opcode != ALU64 | MOVE | FROM_REGISTER:
                    return False
                register = src
        return False

    def _ways(self, path: Path, holds: bool, a: Held, b: Held) -> list[Path]:
        """What the path becomes on one side of its branch."""
        if a.kind != NUMBER or b.kind != NUMBER:
            return [path]
        opcode, dst, src, _, _ = path.body.code[path.index]
        test, wide = opcode & 0xF0, opcode & 7 == JMP
        cases, ways = self._conditions.cases(test, wide, holds, a, b), []
        for left, right in cases:
            way = path.copy() if len(cases) > 1 else path
            if found := self._conditions.assume(way, test, wide, holds, left, right):
                way.registers[dst] = found[0]
                if opcode & FROM_REGISTER:
                    way.registers[src] = found[1]
                ways.append(way)
        return ways

    def _call_each(self, path: Path) -> None:
        targets = members(self._targets.get(path.site, 0)) or [0]
        path.is_guessed = path.is_guessed or len(targets) > 1
        for target in targets:
            way = path.copy()
            if not target:
                self._lose(way, way.registers[ARGUMENTS])
            if not target or self._call(way, target):
                self._queue(way, 1)

    def _call(self, path: Path, target: int) -> bool:
        """Whether it has returned already."""
        program, arguments = self._program, path.registers[ARGUMENTS]
        callee = program.body(target)
        name = program.name(target) if target >= HELPER_COUNT else ""
        if name == TRAP:
            self._found.refuse(path, TRAPS, 0, LOOSE if path.is_guessed else SURE)
            return False
        if target == MAP_LOOKUP:
            may_be_array = arguments[0].kind != MAP or arguments[0].tag in (0, _ARRAY_KEY_BYTES)
            if self._linux < ARRAY_LOOKUPS_MAY_BE_SURE or not may_be_array:
                self._may_miss.add(path.site)
        if target in CALLBACK_REGISTERS:
            self._call_back(path, target, 0)
            return False
        if program.is_verified_apart(callee) if callee else program.is_global_elsewhere(name):
            _return(path, call_global(self._steps, path, program.btf.pointee_sizes.get(name, [])))
        elif callee and self._enters(path, callee, arguments):
            path.keep(self._steps.live.at(path.body, path.index + 1) & ~1)
            path.enter(callee, arguments)
            self._queue(path, 0)
            return False
        elif callee or (name and not program.is_kfunc(name)):
            self._lose(path, arguments)
        else:
            _return(path, call_helper(self._steps, self._found, path, target))
        return True

    def _enters(self, path: Path, callee: Body, arguments: list[Held]) -> bool:
        if len(path.callers) + 1 >= most_frames(self._linux):
            return False
        is_wanted = self._care != JOINED or callee.number in self._wanted or not callee.callees
        return is_wanted or any(each.kind == FRAME for each in arguments)

    def _lose(self, path: Path, arguments: list[Held]) -> None:
        """The callee isn't followed, so nothing can be said not to happen in it."""
        self._found.complete = False
        _return(path, pass_over(self._steps, path, arguments))

    def _call_back(self, path: Path, helper: int, turns: int) -> None:
        """The helper may return at once, or run its callback once more."""
        function, context, parameter = CALLBACK_REGISTERS[helper]
        code, count = path.registers[function], path.registers[1]
        arguments = [NUMBER_OR_POINTER] * ARGUMENT_REGISTERS
        arguments[0] = Held(NUMBER, ANY) if helper == LOOP else NUMBER_OR_POINTER
        arguments[parameter - 1] = path.registers[context]
        bodies = [
            self._program.body(each) for each in members(code.tag if code.kind == CODE else 0)
        ]
        callbacks = [each for each in bodies if each and self._enters(path, each, arguments)]
        if helper != LOOP or turns < count.scalar.whole.unsigned[1]:
            for callback in callbacks:
                turn = path.copy()
                turn.is_guessed |= bool(code.doubt or (helper == LOOP and count.doubt))
                turn.enter(callback, arguments, helper, turns)
                self._queue(turn, 0)
        if not callbacks or len(callbacks) < len(bodies):
            self._lose(path, arguments)
        _return(path, Held(NUMBER, ANY))
        self._queue(path, 1)

    def _leave(self, path: Path) -> None:
        if path.callers:
            result, caller = path.registers[0], path.leave()
            if caller.helper:
                self._call_back(path, caller.helper, caller.turns + 1)
            else:
                _return(path, UNSEEN if result.kind == FRAME else result)
                self._queue(path, 1)


def _return(path: Path, result: Held) -> None:
    path.registers[0] = result
    path.registers[ARGUMENTS] = [UNSEEN] * ARGUMENT_REGISTERS
