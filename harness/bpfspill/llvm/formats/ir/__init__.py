"""The one reader of textual LLVM IR, as releases 9 to 23 print it."""

from bpfspill.llvm.formats.ir.instructions import Instruction, Operand
from bpfspill.llvm.formats.ir.layout import Type
from bpfspill.llvm.formats.ir.locations import Location, Locations
from bpfspill.llvm.formats.ir.module import Function, Module
from bpfspill.llvm.formats.ir.operations import Operation, find_operations
from bpfspill.llvm.formats.ir.pointers import Pointer
from bpfspill.llvm.formats.ir.tokens import IrError

__all__ = [
    "Function",
    "Instruction",
    "IrError",
    "Location",
    "Locations",
    "Module",
    "Operand",
    "Operation",
    "Pointer",
    "Type",
    "find_operations",
]
