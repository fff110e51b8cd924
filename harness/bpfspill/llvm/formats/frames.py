"""Each function's frame, as the compiler itself reports it."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from bpfspill.llvm.formats.diagnostics import Diagnostic, parse_errors

if TYPE_CHECKING:
    from bpfspill.llvm.toolchains import Abilities

_SIZE_REMARK = re.compile(r"^(.*?)(\d+) stack bytes in function.*\n", re.MULTILINE)
_PLACE = re.compile(r"(?:remark: )?(.*?):(\d+):\d+: ")
# An asm label can put anything in a name, a line break too.
_NAME = re.compile(
    r"^(?:Function: ((?s:.+?)(?=\nOffset: \[SP| \[-Rpass-analysis=)|.+)"
    r"|# Machine code for function ((?s:.+?)): [A-Z]\w+, )",
    re.MULTILINE,
)
_LAID_OUT = re.compile(
    r"^Offset: \[SP([-+]\d+)\], Type: (\w+), Align: (\d+), Size: (\d+).*((?:\n    \S+ @ .*)*)",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"    (\S+) @ (.*?):(\d+)")
_PRINTED = re.compile(r"fi#\d+: size=(\d+), align=(\d+), at location \[SP(-\d+)\]")
# From the passes that run after the frame is laid out: the assembler, and the check of atomics.
_LATE_ERRORS = ("<inline asm>:", "XADD return value")
_BARE_STORE = re.compile(r"ST(?:D|W32) [^,\n]*, \$r10, (-\d+)\b(?!.* :: )")


class InlinedCall(NamedTuple):
    function: str
    # Where it is called.
    file: str
    line: int


class Variable(NamedTuple):
    name: str
    file: str
    line: int
    # The rest comes from DWARF. The calls are those that it was inlined through, innermost first.
    size: int = 0
    type: str = ""
    is_parameter: bool = False
    inlined: tuple[InlinedCall, ...] = ()
    # The macro that declares it, if one does.
    macro: str = ""

    @property
    def title(self) -> str:
        return f"{self.name} in {self.macro}()" if self.macro else self.name

    @property
    def described(self) -> str:
        path = "".join(f", in {call.function} inlined at line {call.line}" for call in self.inlined)
        return self.title + (f" ({self.type})" if self.type else "") + path


class FrameObject(NamedTuple):
    # From r10, so negative.
    offset: int
    size: int
    align: int
    is_spill: bool
    # Known only with debug info, where the compiler has layout remarks.
    variables: tuple[Variable, ...] = ()

    @property
    def padded(self) -> int:
        """Its size with the padding that its alignment forces."""
        return -(-self.size // self.align) * self.align


class Frame(NamedTuple):
    size: int
    objects: tuple[FrameObject, ...]
    # Where the function is defined, if the compiler says.
    file: str
    line: int
    # What the backend objected to while it worked on this function.
    errors: tuple[Diagnostic, ...]

    @property
    def spill_slots(self) -> list[FrameObject]:
        return [o for o in self.objects if o.is_spill and o.offset >= -self.size]

    @property
    def spill(self) -> int:
        return sum(slot.padded for slot in self.spill_slots)

    @property
    def saves(self) -> int:
        """The slots for saves around bpf_fastcall helpers, added after the frame was sized."""
        return sum(o.size for o in self.objects if o.is_spill and o.offset < -self.size)


def frame_requests(abilities: "Abilities") -> tuple[str, list[str]]:
    """The remarks to ask for, and the backend options, that make a compiler report frames."""
    if abilities.layout_remarks:
        return f"{abilities.frame_pass}|stack-frame-layout", []
    # Where the older option exists, -print-after doesn't know the backend's passes.
    option = "print-machineinstrs" if "print-machineinstrs" in abilities.options else "print-after"
    return abilities.frame_pass, [f"-{option}={abilities.frame_pass}"]


def parse_frames(stderr: str) -> dict[str, Frame]:
    """The frames by function name.

    The backend finishes one function before it starts the next. So a function's errors come
    before its size remark, and its layout comes straight after, followed by a few late
    errors.
    """
    frames = {}
    remarks = [line.start() for line in re.finditer(" stack bytes in function", stderr)]
    starts = [stderr.rfind("\n", 0, position) + 1 for position in remarks]
    bounds = [0, *starts, len(stderr)]
    cuts = [_after_late_errors(stderr, start, end) for start, end in pairwise(bounds)]
    for (start, end), (earlier, later) in zip(pairwise(bounds[1:]), pairwise(cuts), strict=True):
        section = stderr[start:end]
        remark, name = _SIZE_REMARK.match(section), _NAME.search(section)
        if not remark or not name:
            continue
        place = _PLACE.match(remark[1])
        frames[name[1] or name[2]] = Frame(
            int(remark[2]),
            _laid_out(section) if name[1] else _printed(section),
            place[1] if place else "",
            int(place[2]) if place else 0,
            tuple(parse_errors(stderr[earlier:later])),
        )
    return frames


def _after_late_errors(stderr: str, start: int, end: int) -> int:
    """Where the last late error in the span ends; `start` if there is none."""
    last = max(stderr.rfind(mark, start, end) for mark in _LATE_ERRORS)
    return start if last < 0 else max(last, stderr.find("\n", last))


def _laid_out(section: str) -> tuple[FrameObject, ...]:
    return tuple(
        FrameObject(
            int(offset),
            int(size),
            int(align),
            kind == "Spill",
            tuple(Variable(name, file, int(line)) for name, file, line in _VARIABLE.findall(names)),
        )
        for offset, kind, align, size, names in _LAID_OUT.findall(section)
    )


def _printed(section: str) -> tuple[FrameObject, ...]:
    # Of all stores to the frame, only the spiller's have no memory operand.
    spilled = set(_BARE_STORE.findall(section))
    return tuple(
        FrameObject(int(offset), int(size), int(align), offset in spilled)
        for size, align, offset in _PRINTED.findall(section)
    )
