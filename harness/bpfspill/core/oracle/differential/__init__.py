"""The differential run: a function's object beside its IR, on the same inputs.

    Differential(module).execute("f", built).witness

The reference runs first. `world` makes up each input as the program asks for it, with values from
`choices` and `steering`, and records a `scenario`. `replay` then runs the object through that.
It compares the result, every call of a helper or an extern with its arguments and what they point
to, and at each such call and at the end the memory that the caller can see.
"""

from bpfspill.core.oracle.differential.search import Differential, Execution

__all__ = ["Differential", "Execution"]
