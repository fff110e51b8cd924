"""Reads textual LLVM IR as releases 9 to 23 print it, as far as memory operations need."""

from bpfspill.ir.locations import Location, Locations
from bpfspill.ir.module import Function, Module
from bpfspill.ir.operations import Operation, find_operations
from bpfspill.ir.pointers import Pointer
from bpfspill.ir.tokens import IrError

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
