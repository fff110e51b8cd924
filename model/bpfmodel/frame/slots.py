"""The parts of a frame."""

from enum import StrEnum
from typing import NamedTuple


class SlotKind(StrEnum):
    LOCAL = "local"
    SPILL = "spill"
    PADDING = "padding"
    # Registers saved around a bpf_fastcall helper. These lie below the frame.
    SAVE = "save"


class FrameSlot(NamedTuple):
    # From r10, so negative.
    offset: int
    size: int
    kind: SlotKind
