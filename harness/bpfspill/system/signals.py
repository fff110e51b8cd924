"""How a command ends when it is told to."""

import os
import signal
from collections.abc import Callable


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, whose number is the argument.

    It unwinds like Ctrl-C, so that children and temporary files go too.
    """


def exit_on_sigterm() -> None:
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def unwind(number: int, _frame: object) -> None:
        on_termination(lambda *_: None)
        # Writing to a closed terminal fails, and that would change the exit status.
        for descriptor in terminals if number == signal.SIGHUP else ():
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        raise Terminated(number)

    on_termination(unwind)


def on_termination(handler: Callable[[int, object], None]) -> None:
    """A closed terminal counts too, except under nohup."""
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handler)


def exit_status(stop: BaseException | None) -> int:
    return 128 + (int(stop.args[0]) if isinstance(stop, Terminated) else signal.SIGINT)
