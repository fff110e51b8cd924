"""Applies the verifier's rules to the functions of one object."""

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.uses import FunctionUse
from bpfspill.core.verifier.calls import call_graph
from bpfspill.core.verifier.chains import CURRENT_KERNEL, OLD_KERNEL, with_chains
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.core.verifier.packets import truncated_packet_pointers
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import BpfObject


def verified(
    uses: list[FunctionUse], elf: BpfObject, btf: Btf, limit: int, old_kernel: bool
) -> list[FunctionUse]:
    """Gives each function its stack, its calls, its chain and the verifier's faults."""
    graph = call_graph(elf)

    def followed(use: FunctionUse) -> FunctionUse:
        code = elf.functions[use.name]
        figures = use.figures._replace(stack=stack_depth(code.instructions))
        warnings = (Fault(Kind.WARNING, use.name, t) for t in truncated_packet_pointers(elf, code))
        return use._replace(figures=figures, calls=graph[use.name]).adding(*warnings)

    uses = [followed(use) if use.name in elf.functions else use for use in uses]
    return with_chains(uses, limit, OLD_KERNEL if old_kernel else CURRENT_KERNEL)
