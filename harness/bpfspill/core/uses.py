"""What is known of one function after one compile."""

from typing import TYPE_CHECKING, NamedTuple

from bpfmodel.figures import Figures
from bpfmodel.frame.slots import SlotKind
from bpfmodel.outcome import OUTCOMES, Outcome, problems_of
from bpfspill.core.faults import Fault

# It brings in all that finds and runs compilers, which bpfspill-cc has no time to import.
if TYPE_CHECKING:
    from bpfspill.llvm.formats.frames import Variable


class Local(NamedTuple):
    """A slot in the frame. Variables that are never alive together may share one."""

    size: int
    # From r10, so negative.
    offset: int
    # Largest first. Empty without debug info, and for the compiler's own temporaries.
    variables: tuple["Variable", ...] = ()

    @property
    def name(self) -> str:
        return self.variables[0].title if self.variables else ""


class Slot(NamedTuple):
    """A stretch of the frame."""

    kind: SlotKind
    bytes: int
    offset: int
    variables: tuple["Variable", ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.title for variable in self.variables))


class Depth(NamedTuple):
    """How far below r10 a function goes, in bytes."""

    # The lowest offset that the compiler wrote for a frame object, which its limit applies to.
    reach: int
    # The same, with any saves around bpf_fastcall helpers, rounded up to 8. The model predicts it.
    direct: int
    # What the verifier charges, wherever the pointers go, rounded up to 8.
    charged: int
    # Whether that is just the limit: a pointer couldn't be followed, and the frame is unknown.
    is_assumed: bool
    # The function and the index of the instruction that goes deepest.
    deepest: tuple[str, int]
    # The file and line of each access that could be shown neither to fit nor to be refused.
    undecided: tuple[tuple[str, int], ...] = ()


class Calls(NamedTuple):
    """A function's place in its object's call graph."""

    # What it calls by name, and the callbacks that it names and that run on top of its stack.
    callees: tuple[str, ...] = ()
    # Each function that is run through a pointer, after the callees that the pointer is handed to.
    routes: tuple[tuple[str, ...], ...] = ()
    # The callees that are neither in the object nor kfuncs, and those of them that BTF shows the
    # source itself to call.
    undefined: tuple[str, ...] = ()
    declared: tuple[str, ...] = ()
    # Those that only their name marks as kfuncs. Another file may yet define one.
    presumed_kfuncs: tuple[str, ...] = ()
    tail_calls: bool = False
    # Whether it names a callback that runs later, on a stack of its own.
    defers: bool = False
    # Whether it sets one that it is given.
    defers_argument: bool = False
    # Each function of another file that gets a callback's address from here, and that callback.
    handed: tuple[tuple[str, str], ...] = ()
    # Whether its object takes its address.
    is_callback: bool = False
    calls_loop: bool = False
    has_may_goto: bool = False
    is_global: bool = False
    is_weak: bool = False
    is_verified_apart: bool = False
    # Whether the kernel itself calls it: it is a program, or a callback that runs later.
    starts_chain: bool = False
    may_have_private_stack: bool = False


class Chain(NamedTuple):
    """The deepest run of calls that starts at a function."""

    # The bytes that it takes, with those that the verifier adds for its own use.
    depth: int
    functions: tuple[str, ...]
    # The most frames on any chain from there.
    frames: int = 1
    # The most bytes that lie beneath a function that makes a tail call; None if none is called.
    under_tail_call: int | None = None
    recursive: bool = False
    # The bytes that the verifier compares with the limit.
    checked: int = 0
    # The callees that can't be found. With any, the chain is incomplete.
    missing: tuple[str, ...] = ()

    @property
    def has_calls(self) -> bool:
        return len(self.functions) > 1 or self.recursive


class FunctionUse(NamedTuple):
    # Empty where the compile failed and no one function is to blame.
    name: str
    figures: Figures
    # The most severe comes first. Set them with `with_faults`, which sets the outcome too.
    findings: tuple[Fault, ...] = ()
    # Where it is defined, if that is known.
    file: str = ""
    line: int = 0
    # Largest first. For an object, only the variables that its debug info puts in the frame.
    locals: tuple[Local, ...] | None = None
    # The bytes below the frame that hold registers across a bpf_fastcall helper.
    saves: int | None = None
    calls: Calls = Calls()
    # Both None where there is no code to follow.
    depth: Depth | None = None
    chain: Chain | None = None
    # Each with the padding that its alignment forces.
    spill_slots: tuple[Local, ...] = ()

    @property
    def outcome(self) -> Outcome:
        return self.figures.outcome

    def with_faults(self, *faults: Fault) -> "FunctionUse":
        """These take the place of its findings."""
        ranked = sorted(dict.fromkeys(faults), key=lambda fault: OUTCOMES.index(fault.outcome))
        spills = [Outcome.SPILLS] if self.figures.spill else []
        problems = problems_of([*(fault.outcome for fault in faults), *spills])
        figures = self.figures._replace(problems=problems)
        return self._replace(figures=figures, findings=tuple(ranked))

    def adding(self, *faults: Fault) -> "FunctionUse":
        return self.with_faults(*self.findings, *faults) if faults else self

    @property
    def used(self) -> int | None:
        """The bytes that count against the limit."""
        return self.figures.frame if self.figures.stack is None else self.figures.stack

    @property
    def chain_depth(self) -> int | None:
        """None unless it calls another BPF function."""
        return self.chain.depth if self.chain and self.chain.has_calls else None

    @property
    def slots(self) -> list[Slot]:
        """From r10 down. They add up to the frame; an object, which has none, gives its locals."""
        held = [(SlotKind.LOCAL, local) for local in self.locals or ()]
        held += [(SlotKind.SPILL, slot) for slot in self.spill_slots]
        frame, found, top = self.figures.frame, [], 0
        for kind, each in sorted(held, key=lambda pair: -pair[1].offset):
            size = min(each.size, top - each.offset)
            if frame is not None and top - each.offset > size:
                found.append(Slot(SlotKind.PADDING, top - each.offset - size, each.offset + size))
            found += [Slot(kind, size, each.offset, each.variables)] * (size > 0)
            top = each.offset
        if frame is not None and frame + top > 0:
            found.append(Slot(SlotKind.PADDING, frame + top, -frame))
        return found

    def bytes_in(self, kind: SlotKind) -> int | None:
        """Its share of the frame. `figures.spill` also counts padding that a local lies in."""
        if self.locals is None or self.figures.frame is None:
            return None
        return sum(slot.bytes for slot in self.slots if slot.kind == kind)

    @property
    def local_bytes(self) -> int | None:
        return self.bytes_in(SlotKind.LOCAL)
