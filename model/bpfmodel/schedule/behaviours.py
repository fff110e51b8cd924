"""How the releases differ in scheduling and emitting a selected DAG."""

from typing import Final

from bpfmodel.profile import Behaviour

# A pick looks only at the first 1,000 entries of the ready queue.
BOUNDED_QUEUE_SCAN: Final = Behaviour(first=12)
# A call says what it clobbers with a register mask, not by defining r0 to r5.
CALL_REGISTER_MASK: Final = Behaviour(first=20)
