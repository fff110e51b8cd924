"""The passes that take a function out of SSA form and leave it ready for the allocator."""

from typing import Final

from bpfmodel.behaviours import DEFINES_FOR_EARLY_CLOBBERS
from bpfmodel.machine.function import Pass
from bpfmodel.regalloc.coalescer.driver import coalesce
from bpfmodel.regalloc.halves import declare_halves
from bpfmodel.regalloc.phis import eliminate_phis
from bpfmodel.regalloc.two_address import untie
from bpfmodel.regalloc.undefined import define_for_early_clobbers, flag_undefined
from bpfmodel.regalloc.unreachable import remove_unreachable

PASSES: Final = (
    Pass("init-undef", define_for_early_clobbers, DEFINES_FOR_EARLY_CLOBBERS),
    Pass("processimpdefs", flag_undefined),
    Pass("unreachable-mbb-elimination", remove_unreachable),
    Pass("livevars", declare_halves),
    Pass("phi-node-elimination", eliminate_phis),
    Pass("twoaddressinstruction", untie),
    Pass("register-coalescer", coalesce),
)
