"""Compares the model with compilers, instruction count included, on straight-line functions."""

from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from bpfmodel.backend import allocate
from bpfmodel.frame.slots import SlotKind
from bpfmodel.mir import Function
from bpfmodel.profile import OutsideModel, Profile
from bpfspill.core.verifier.depth import direct_reach, stack_depth
from bpfspill.llvm.compiler import Build, CompilerDied, Unit, build, machine_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.mir import parse_mir
from bpfspill.llvm.toolchains import Toolchain

_TYPES = ("u64", "u64", "u64", "u32", "u32", "u32", "u16", "u8", "s64", "s32", "s16", "s8")
_PRELUDE = """\
typedef unsigned long u64; typedef unsigned u32; typedef unsigned short u16;
typedef unsigned char u8; typedef long s64; typedef int s32; typedef short s16;
typedef signed char s8;
void use(void *); u64 call0(void); u32 call1(u32); u64 call2(u64, u32);
s32 call5(u64, u32, u64, s32, u64);
static u32 (*const fast0)(void) __attribute__((bpf_fastcall)) = (void *)8;
static u64 (*const fast1)(u64) __attribute__((bpf_fastcall)) = (void *)9;
u64 table0[64] = {0}, table1[64] = {0};
"""
_CALLS = (("call0", 0), ("call1", 1), ("call2", 2), ("call5", 5), ("fast0", 0), ("fast1", 1))
_BATCH = 50


class Emitted(NamedTuple):
    """The figures of an Allocation that an object and its compiler's remarks show."""

    stack: int
    frame: int
    spill: int
    # Only for a function with no branch.
    instructions: int | None
    reach: int


def predicted(function: Function, profile: Profile) -> Emitted:
    done = allocate(function, profile)
    length = done.instructions if function.is_straight() else None
    saves = [-slot.offset for slot in done.slots if slot.kind == SlotKind.SAVE]
    return Emitted(done.stack, done.frame, done.spill, length, max([done.reach, *saves]))


class Tally(NamedTuple):
    """A function counts as exact only if stack, frame, spill and instructions all agree."""

    functions: int
    exact: int
    outside: int
    # Of those in which the real compiler spills.
    spilling: int
    spilling_exact: int
    # The seeds of those that aren't exact, for `function_source`.
    misses: tuple[int, ...]


def measure(toolchain: Toolchain, profile: Profile, seeds: range) -> Tally:
    """Compiles one function for each seed.

    Those that get a branch are left out, and so are those that crash the compiler.
    """
    functions = outside = spilling = spilling_exact = 0
    misses = []
    for start in range(0, len(seeds), _BATCH):
        for function, real in _observe_seeds(toolchain, profile.cpu, seeds[start : start + _BATCH]):
            if not function.is_straight():
                continue
            try:
                agrees = predicted(function, profile) == real
            except OutsideModel:
                agrees = False
                outside += 1
            functions += 1
            spilling += real.spill > 0
            spilling_exact += real.spill > 0 and agrees
            if not agrees:
                misses.append(int(function.name.removeprefix("f")))
    exact = functions - len(misses)
    return Tally(functions, exact, outside, spilling, spilling_exact, tuple(misses))


def _observe_seeds(toolchain: Toolchain, cpu: str, seeds: range) -> list[tuple[Function, Emitted]]:
    unit = Unit(batch_source(seeds).encode(), (f"-mcpu={cpu}", "-w"))
    try:
        return observe_allocations(toolchain, unit)
    except CompilerDied:
        if len(seeds) == 1:
            return []
    halves = seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]
    return [pair for half in halves for pair in _observe_seeds(toolchain, cpu, half)]


def observe_allocations(toolchain: Toolchain, unit: Unit) -> list[tuple[Function, Emitted]]:
    """Each function as it leaves selection, with its real allocation. May raise CompilerDied."""
    return paired(parse_mir(machine_ir(toolchain, unit)), build(toolchain, unit))


def paired(functions: list[Function], built: Build) -> list[tuple[Function, Emitted]]:
    if built.death:
        raise CompilerDied(*built.death)
    emitted = read_object(built.object).functions
    pairs = []
    for function in functions:
        code, frame = emitted[function.name].instructions, built.frames[function.name]
        length = len(code) if function.is_straight() else None
        real = Emitted(stack_depth(code), frame.size, frame.spill, length, direct_reach(code))
        pairs.append((function, real))
    return pairs


def batch_source(seeds: Iterable[int]) -> str:
    return _PRELUDE + "".join(function_source(seed) for seed in seeds)


def function_source(seed: int) -> str:
    """A function `f<seed>` that keeps many values of mixed widths alive."""
    return _Writer(Random(seed)).function(f"f{seed}")


class _Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.values: list[str] = []
        self.unread: list[str] = []
        self.buffers = ["p", "p", "table0", "table1"]
        self.lines: list[str] = []
        # A few constants recur, so that they live long enough to be rematerialised.
        self.constants = [f"{random.getrandbits(bits)}ul" for bits in (4, 12, 31, 32, 48, 64)]

    def function(self, name: str) -> str:
        random = self.random
        parameters = [f"{random.choice(_TYPES)} a{n}" for n in range(random.randint(0, 4))]
        self.values += [parameter.split()[1] for parameter in parameters]
        for number in range(random.choice((0, 0, 1, 2))):
            self.lines.append(f"u64 local{number}[8]; use(local{number});")
            self.buffers.append(f"local{number}")
        statements = (self._load, self._compute, self._store, self._call, self._scope, self._rare)
        calls = random.choice((0, 0, 0.3, 1))
        weights = (random.uniform(2, 6), random.uniform(2, 8), 2, calls, calls / 3, 0.3)
        self._load()
        length = random.randint(15, random.choice((50, 70, 70, 160)))
        for statement in random.choices(statements, weights, k=length):
            statement()
        random.shuffle(self.unread)
        result = self._operand()
        for value in self.unread:
            if random.random() < 0.5:
                result = f"({result} {random.choice('+^*')} {value})"
            else:
                self.lines.append(f"{self._place()} = {value};")
        body = "\n  ".join([*self.lines, f"return {result};"])
        signature = ", ".join(["u64 *p", *parameters])
        return f"{random.choice(('u64', 'u32'))} {name}({signature}) {{\n  {body}\n}}\n"

    def _define(self, expression: str) -> None:
        name = f"v{len(self.values)}"
        self.lines.append(f"{self.random.choice(_TYPES)} {name} = {expression};")
        self.values.append(name)
        self.unread.append(name)

    def _operand(self) -> str:
        if self.random.random() < 0.12:
            return self.random.choice(self.constants)
        value = self.random.choice(self.values)
        if value in self.unread and self.random.random() < 0.7:
            self.unread.remove(value)
        return value

    def _place(self) -> str:
        random = self.random
        qualifier = random.choice(("", "volatile "))
        buffer = random.choice(self.buffers)
        return f"(({qualifier}{random.choice(_TYPES)} *){buffer})[{random.randrange(8)}]"

    def _load(self) -> None:
        self._define(self._place())

    def _store(self) -> None:
        self.lines.append(f"{self._place()} = {self._operand()};")

    def _compute(self) -> None:
        random, left = self.random, self._operand()
        form = random.random()
        if form < 0.7:
            self._define(f"{left} {random.choice('++--**&|^^')} {self._operand()}")
        elif form < 0.85:
            self._define(f"{left} {random.choice(('<<', '>>'))} {random.randint(1, 24)}")
        elif form < 0.9:
            self._define(f"(u64){left} << ({self._operand()} & 31)")
        elif form < 0.95:
            self._define(f"__builtin_bswap{random.choice((16, 32, 64))}({left})")
        else:
            self._define(f"(u64){left} / ((u64){self._operand()} | 256)")

    def _call(self) -> None:
        callee, count = self.random.choice(_CALLS)
        self._define(f"{callee}({', '.join(self._operand() for _ in range(count))})")

    def _scope(self) -> None:
        """A short-lived local, which may share its place with another."""
        declared = f"{self.random.choice(_TYPES)} inner[{self.random.randint(1, 5)}]"
        self.lines.append(f"{{ {declared}; inner[0] = {self._operand()}; use(inner); }}")

    def _rare(self) -> None:
        random = self.random
        target, source = random.choice(self.buffers), random.choice(self.buffers)
        forms = (
            f"__sync_fetch_and_add(&{target}[{random.randrange(8)}], {self._operand()} | 1);",
            f"__builtin_memmove((u8 *){target} + 4, (u8 *){source} + 34, {random.randint(1, 24)});",
            'asm volatile("" ::: "memory");',
        )
        self.lines.append(random.choice(forms))
