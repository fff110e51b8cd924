"""Holds a model of LLVM's BPF backend against real compilers."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bpfspill.checking.api import check
    from bpfspill.errors import InputError, ToolchainError
    from bpfspill.predicting import predict

__all__ = ["InputError", "ToolchainError", "check", "predict"]

# Imported on first use, since every start of bpfspill-cc passes through here.
_HOMES = {
    "InputError": "errors",
    "ToolchainError": "errors",
    "check": "checking.api",
    "predict": "predicting",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bpfspill' has no attribute {name!r}")
    return getattr(import_module(f"bpfspill.{_HOMES[name]}"), name)
