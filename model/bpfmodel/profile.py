"""Everything that the model knows about a compile besides its input."""

from typing import Final, NamedTuple

from bpfmodel.behaviours import ALU32_AT_V3, Behaviour

OLDEST_RELEASE: Final = 9
NEWEST_RELEASE: Final = 23
CPUS: Final = ("v1", "v2", "v3", "v4")
FIXES: Final = (
    "none",
    "pairs",
    "sched",
    "in-order",
    "misaligned",
    "max-stores",
    "fast",
    "linearize",
)
# What the max-stores fix passes to -bpf-max-stores-per-memfunc.
RAISED_STORE_LIMIT: Final = 1024
STACK_LIMIT: Final = 512


class OutsideModel(Exception):
    """The input needs a mechanism that the model doesn't have; the message says which."""


class Profile(NamedTuple):
    """A major release and the options that it is run with."""

    release: int
    cpu: str
    fix: str = "none"
    big_endian: bool = False
    assertions: bool = False

    def has(self, behaviour: Behaviour) -> bool:
        """Whether the release behaves so. One newer than the table counts as the newest."""
        return behaviour.first <= min(self.release, NEWEST_RELEASE) <= behaviour.last

    @property
    def alu32(self) -> bool:
        return self.cpu in ("v3", "v4") and self.has(ALU32_AT_V3)
