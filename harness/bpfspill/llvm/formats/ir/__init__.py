"""Reads textual LLVM IR as releases 9 to 23 print it, as far as memory operations need."""

from bpfspill.llvm.formats.ir.locations import Location, Locations
from bpfspill.llvm.formats.ir.module import Function, Module
from bpfspill.llvm.formats.ir.operations import Operation, find_operations
from bpfspill.llvm.formats.ir.pointers import Pointer
from bpfspill.llvm.formats.ir.tokens import IrError

__all__ = [
    "Function",
    "IrError",
    "Location",
    "Locations",
    "Module",
    "Operation",
    "Pointer",
    "find_operations",
]
