"""What the environment asks of bpfspill-cc. `choice` reads BPFSPILL_CLANG."""

import os

from bpfspill.system.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bpfspill.core.verifier.kernels import Linux


class Settings:
    def __init__(self) -> None:
        self.database = _text("BPFSPILL_COMPILE_COMMANDS")
        self.record_only = bool(_switch("BPFSPILL_RECORD_ONLY"))
        self.one_run = bool(_switch("BPFSPILL_ONE_RUN"))
        # None leaves it to the Makefile whether IR for another target ends up as BPF.
        self.host_ir = _switch("BPFSPILL_HOST_IR")
        self.budget = _budget()
        self.linux = _linux()
        self.allowed_calls = AllowedCalls(_text("BPFSPILL_ALLOW_CALLS"))


class AllowedCalls:
    """The library functions that the user's runtime defines."""

    def __init__(self, text: str) -> None:
        self._names = set(text.replace(",", " ").split())
        for name in sorted(self._names - {"all"}):
            from bpfspill.core.measure.libcalls import is_library_function

            if not is_library_function(name):
                raise InputError(
                    f"BPFSPILL_ALLOW_CALLS has {name!r}; it takes all, or functions of the C"
                    " library and the compiler's runtime, such as memcpy and __multi3"
                )

    def __contains__(self, name: object) -> bool:
        return name in self._names or "all" in self._names


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _switch(name: str) -> bool | None:
    if (value := _text(name)) not in ("", "0", "1"):
        raise InputError(f"{name} is {value!r}; it takes 1 or 0")
    return value == "1" if value else None


def _budget() -> int | None:
    value = _text("BPFSPILL_STACK_BUDGET")
    if value and not (value.isascii() and value.isdigit() and len(value) < 20):
        raise InputError(f"BPFSPILL_STACK_BUDGET is {value!r}; it takes a number of bytes")
    return int(value) if value else None


def _linux() -> "Linux | None":
    if not (value := _text("BPFSPILL_LINUX")):
        return None
    from bpfspill.core.verifier.kernels import parse_linux

    try:
        return parse_linux(value)
    except InputError as error:
        raise InputError(f"BPFSPILL_LINUX: {error}") from None
