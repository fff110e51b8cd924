"""The one reader of clang's arguments.

bpfspill-cc reads every command of a build with it, also those that it only hands on. So nothing
here imports re, typing or pathlib.
"""

from bpfspill.llvm.arguments.command import Arguments, is_bpf
from bpfspill.llvm.arguments.options import INPUT, Option, words_of

__all__ = ["INPUT", "Arguments", "Option", "is_bpf", "words_of"]
