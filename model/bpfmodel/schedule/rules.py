"""The scheduler's adjustable rules."""

from typing import Final, NamedTuple

from bpfmodel.behaviours import BOUNDED_QUEUE_SCAN
from bpfmodel.profile import Profile

UNBOUNDED: Final = 1 << 30


class Rules(NamedTuple):
    """The defaults are those of the newest release."""

    # Depths or heights further apart than this decide a pick (-max-sched-reorder).
    reorder_window: int = 6
    # How many entries of the ready queue a pick looks at.
    scan_limit: int = 1000
    # Whether the low half of a live value counts as live.
    free_subregisters: bool = False
    # Whether a unit that has waited long goes first (off with -disable-sched-height).
    height_rule: bool = True


def rules_of(profile: Profile) -> Rules:
    rules = Rules() if profile.has(BOUNDED_QUEUE_SCAN) else Rules(scan_limit=UNBOUNDED)
    if profile.fix == "sched":
        return rules._replace(free_subregisters=True, height_rule=False)
    return rules
