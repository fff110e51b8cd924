"""Runs a command and passes on all its output as valid UTF-8, in lines of bounded length.

subprocess-tee stops reading at anything else, which would lose the rest and hang the build.
"""

import subprocess
import sys

_LONGEST_LINE = 1 << 16


def relay(argv: list[str]) -> int:
    try:
        child = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        print(f"can't run {argv[0]!a}: {error.strerror}")
        return 127
    assert child.stdout
    while line := child.stdout.readline(_LONGEST_LINE):
        sys.stdout.buffer.write(line.decode(errors="replace").rstrip("\n").encode() + b"\n")
        sys.stdout.buffer.flush()
    status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(relay(sys.argv[1:]))
