"""Failures that are no verdict on the compiler, each with its exit status."""


class BpfspillError(Exception):
    """The message is one line that names the cause."""

    exit_status = 3


class InputError(BpfspillError):
    """The command line or an input is wrong."""

    exit_status = 2


class SourceError(InputError):
    """The front end refuses the source, which says nothing about the backend."""


class ToolchainError(BpfspillError):
    """A compiler can't be had or run, or the system failed."""
