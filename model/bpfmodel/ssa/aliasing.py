from bpfmodel.machine.code import Instruction
from bpfmodel.machine.function import MachineFunction


def may_alias(function: MachineFunction, store: Instruction, load: Instruction) -> bool:
    return True
