"""The cases, and what each is known to do on each release."""

from bpfcorpus.entries import Entry, entries

__all__ = ["Entry", "entries"]
