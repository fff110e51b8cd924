"""How a command ends when it is told to."""

import signal


def exit_on_sigterm() -> None:
    """Makes SIGTERM unwind like Ctrl-C, so that children and temporary files go too."""

    def unwind(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
