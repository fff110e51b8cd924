"""How the kernels differ: the one table that a new kernel changes.

The rules are those for a privileged loader, with the JIT of x86-64 or arm64. Each row lifts a
restriction, so what the oldest kernel of interest takes, every later one takes too. The
versions are those of releases: a build of bpf-next calls itself by an earlier one.
"""

import re
from typing import Final, NamedTuple

from bpfspill.core.faults import Fault
from bpfspill.core.uses import Calls
from bpfspill.system.errors import InputError


class Linux(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


_VERSION: Final = re.compile(r"v?([1-9][0-9]?)\.([0-9]{1,3})([-+._~]\S*)?")

# Older kernels are judged by this one's rules.
DEFAULT_LINUX: Final = Linux(5, 10)

# A program can address a map's value directly, and so have global data.
GLOBAL_DATA: Final = Linux(5, 2)
# A 32-bit move of a number that fits is a copy, so that a test of one bounds both.
NARROW_COPIES_SHARE_BOUNDS: Final = Linux(6, 4)
# Bounds can rule out an equality, or an ordering whose constant is on the left.
BOUNDS_DECIDE_BRANCHES: Final = Linux(6, 4)
# Setting a timer's callback takes none of a chain's frames. Before, it needed one to be free.
TIMERS_TAKE_NO_FRAME: Final = Linux(6, 7)
# A global function is checked only if some path calls it.
GLOBALS_ARE_CHECKED_LAZILY: Final = Linux(6, 8)
# A test of two numbers that vary bounds both, and `!=` takes the end off a range.
RANGES_BOUND_RANGES: Final = Linux(6, 8)
# A frame is rounded up to 16 bytes. Before, it was rounded up to 32, and took at least 32.
FRAMES_ROUND_TO_16: Final = Linux(6, 9)
# A test of a number bounds the slot that it was spilled to, though no register was copied.
SPILLS_SHARE_BOUNDS: Final = Linux(6, 9)
# A load may take the low bytes of a wider spill.
FILLS_MAY_BE_NARROWER: Final = Linux(6, 9)
# An OR, an XOR and a product have bounds though their second operand varies.
VARYING_OPERANDS_ARE_BOUNDED: Final = Linux(6, 10)
# A test of a copy with a positive constant added bounds the original, and the other way round.
SUMS_SHARE_BOUNDS: Final = Linux(6, 11)
# A product has bounds though a factor may be negative.
SIGNED_PRODUCTS_ARE_BOUNDED: Final = Linux(6, 14)
# A lookup in an array is never null if its key is a constant within it.
ARRAY_LOOKUPS_MAY_BE_SURE: Final = Linux(6, 14)
# A may_goto keeps a time stamp beside its counter. This is x86-64's date; arm64 came later.
TIMED_MAY_GOTO: Final = Linux(6, 15)
# The larger frames of a tracing program lie on a private stack. x86-64 has had it since 6.13.
PRIVATE_STACKS: Final = Linux(6, 17)
# A negated number has bounds.
NEGATIONS_ARE_BOUNDED: Final = Linux(6, 17)
# A jump may go through a register that was loaded from a jump table.
INDIRECT_JUMPS: Final = Linux(6, 19)
# Sums share their bounds also with a negative constant, a subtraction or 32 bits.
NARROW_SUMS_SHARE_BOUNDS: Final = Linux(7, 0)
# A quotient, a remainder and a number with its bytes swapped have bounds.
QUOTIENTS_ARE_BOUNDED: Final = Linux(7, 0)
# A negative low half keeps its bounds when it is shifted up by 32, as to extend its sign.
SHIFTED_HALVES_ARE_BOUNDED: Final = Linux(7, 0)
# A mask of a number that is 0 or -1, as clang makes of `c ? a : b`, is followed for each.
CHOICES_ARE_SPLIT: Final = Linux(7, 0)
# The count of frames starts again at a global function.
GLOBAL_CALLS_RESTART_FRAMES: Final = Linux(7, 1)
# A chain may have 16 frames, not 8.
SIXTEEN_FRAMES: Final = Linux(7, 2)
# Arguments after the fifth are passed through r11.
STACK_ARGUMENTS: Final = Linux(7, 2)
# All of a program's may_goto may share one counter, in its first frame.
SHARED_MAY_GOTO: Final = Linux(7, 3)
# Shifting or masking a pointer gives a number. Before, the instruction was refused.
POINTERS_DECAY: Final = Linux(7, 4)
# A result of up to 16 bytes comes back in r0 and r2.
RESULT_PAIRS: Final = Linux(7, 4)
# A static function may be called through a register. A helper or a global function never may.
INDIRECT_CALLS: Final = Linux(7, 4)
# A function may return with a stack pointer in r0, or store half of a pointer, if nothing takes
# that for a pointer.
UNUSED_POINTERS_PASS: Final = Linux(7, 5)
# A test of any result, such as an extension or a mask, bounds what it was made from.
RESULTS_SHARE_BOUNDS: Final = Linux(7, 5)
# A range ends on a number that its low bits allow: a multiple of 4 below 16 is at most 12.
RANGES_ARE_TIGHT: Final = Linux(7, 5)
# A test that leaves two pieces of a range goes on with each.
RANGES_ARE_SPLIT: Final = Linux(7, 5)
# A shift or a division has bounds though its second operand varies.
VARYING_SHIFTS_ARE_BOUNDED: Final = Linux(7, 5)

# The kernels that can bound an index which the one before can't.
SHARPER_BOUNDS: Final = (
    BOUNDS_DECIDE_BRANCHES,
    RANGES_BOUND_RANGES,
    SPILLS_SHARE_BOUNDS,
    VARYING_OPERANDS_ARE_BOUNDED,
    SUMS_SHARE_BOUNDS,
    SIGNED_PRODUCTS_ARE_BOUNDED,
    NEGATIONS_ARE_BOUNDED,
    NARROW_SUMS_SHARE_BOUNDS,
    QUOTIENTS_ARE_BOUNDED,
    RESULTS_SHARE_BOUNDS,
)
# The kernels at which the verdict on a chain can change.
TURNING_POINTS: Final = (
    TIMERS_TAKE_NO_FRAME,
    FRAMES_ROUND_TO_16,
    PRIVATE_STACKS,
    GLOBAL_CALLS_RESTART_FRAMES,
    SIXTEEN_FRAMES,
)

# A tail call frees only its own frame, so the frames beneath it must stay under this.
TAIL_CALL_LIMIT: Final = 256
# A smaller frame stays on the kernel's stack.
LEAST_PRIVATE_FRAME: Final = 64
# An inlined bpf_loop saves three registers below the frame.
INLINED_LOOP_BYTES: Final = 24


def frame_bytes(depth: int, linux: Linux) -> int:
    """What a function of this depth adds to a chain."""
    if linux >= FRAMES_ROUND_TO_16:
        return -(-depth // 16) * 16
    return max(32, -(-depth // 32) * 32)


def most_frames(linux: Linux) -> int:
    return 16 if linux >= SIXTEEN_FRAMES else 8


def may_goto_bytes(linux: Linux) -> int:
    return 16 if linux >= TIMED_MAY_GOTO else 8


def added_bytes(calls: Calls, linux: Linux) -> int:
    """What the verifier puts below a function's frame, after it has checked the limit."""
    loop = INLINED_LOOP_BYTES if calls.calls_loop else 0
    return loop + (may_goto_bytes(linux) if calls.has_may_goto else 0)


def until(linux: Linux, fault: Fault) -> Fault:
    """A fault that this kernel and later ones don't have."""
    return fault._replace(
        message=f"{fault.message}; Linux {linux} lifts this", lifted_in=str(linux)
    )


def parse_linux(text: str) -> Linux:
    """Takes "6.1", and what `uname -r` prints."""
    # As a number, 5.10 would be read as 5.1.
    match = _VERSION.fullmatch(text.strip()) if isinstance(text, str) else None
    if not match:
        raise InputError(f'{text!r} is no version of Linux; give one such as "5.15" or "6.1"')
    return Linux(int(match[1]), int(match[2]))
