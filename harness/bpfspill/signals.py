"""How a command ends when it is told to."""

import signal


class Terminated(KeyboardInterrupt):
    """SIGTERM. It unwinds like Ctrl-C, so that children and temporary files go too."""


def exit_on_sigterm() -> None:
    def unwind(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        raise Terminated

    signal.signal(signal.SIGTERM, unwind)


def exit_status(stop: BaseException | None) -> int:
    return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
