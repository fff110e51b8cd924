"""How the releases differ: the one table that a new release changes."""

from typing import Final

from bpfmodel.profile import Behaviour

# Options and defaults
CPU_V4: Final = Behaviour(first=18)
DEFAULT_CPU_V3: Final = Behaviour(first=20)
MISALIGNED_FEATURE: Final = Behaviour(first=22)
STORE_LIMIT_OPTION: Final = Behaviour(first=23)
