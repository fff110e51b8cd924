"""The test that an outside reducer runs: asks the waiting bpfspill about one candidate.

It imports next to nothing, since it is started for every candidate.
"""

import os
import socket
import sys

SOCKET = "judge"


def ask(folder: str, candidate: str) -> int:
    with open(candidate, "rb") as file:  # noqa: PTH123  # pathlib would double the start-up.
        content = file.read()
    os.chdir(folder)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as judge:
        judge.connect(SOCKET)
        judge.sendall(content)
        judge.shutdown(socket.SHUT_WR)
        return 0 if judge.recv(1) == b"y" else 1


if __name__ == "__main__":
    sys.exit(ask(sys.argv[1], sys.argv[-1]))
