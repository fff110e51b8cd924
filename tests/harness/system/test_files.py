import errno
import os

import pytest

from bpfspill import InputError
from bpfspill.system.files import MAX_INPUT_BYTES, read_text, write_atomically


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.log"
    path.touch()
    os.truncate(path, MAX_INPUT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        read_text(path)


def test_a_full_disk_leaves_the_old_content_and_no_scraps(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "baseline.json"
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        write_atomically(path, "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(path.name, "old")]
