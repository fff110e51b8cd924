"""How a command ends when it is told to."""

import signal
from collections.abc import Callable


class Terminated(KeyboardInterrupt):
    """SIGTERM. It unwinds like Ctrl-C, so that children and temporary files go too."""


def exit_on_sigterm() -> None:
    def unwind(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        raise Terminated

    on_termination(unwind)


def on_termination(handler: Callable[[int, object], None]) -> None:
    """A closed terminal counts too, except under nohup."""
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handler)


def exit_status(stop: BaseException | None) -> int:
    return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
