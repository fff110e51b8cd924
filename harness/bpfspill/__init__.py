"""Compares a model of LLVM's BPF backend with real compilers."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bpfspill.bisecting import bisect
    from bpfspill.checking.api import check
    from bpfspill.explaining.api import explain
    from bpfspill.fuzzing.api import fuzz
    from bpfspill.predicting import predict
    from bpfspill.programs.api import stack
    from bpfspill.reducing import reduce
    from bpfspill.system.errors import InputError, ToolchainError

__all__ = [
    "InputError",
    "ToolchainError",
    "bisect",
    "check",
    "explain",
    "fuzz",
    "predict",
    "reduce",
    "stack",
]

# Imported on first use, since every start of bpfspill-cc passes through here.
_HOMES = {
    "InputError": "system.errors",
    "ToolchainError": "system.errors",
    "bisect": "bisecting",
    "check": "checking.api",
    "explain": "explaining.api",
    "fuzz": "fuzzing.api",
    "predict": "predicting",
    "reduce": "reducing",
    "stack": "programs.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bpfspill' has no attribute {name!r}")
    return getattr(__import__(f"bpfspill.{_HOMES[name]}", fromlist=[name]), name)
