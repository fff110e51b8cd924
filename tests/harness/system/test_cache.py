import random
import sqlite3

import pytest

from bpfspill.system import cache
from bpfspill.system.cache import ResultCache, results_folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BPFSPILL_CACHE", str(tmp_path))


def stored(key):
    with ResultCache() as store:
        return store.get(key)


def store(*entries):
    with ResultCache() as opened:
        opened.put(entries)


def test_values_come_back_under_their_own_key_only():
    store((("a", 1), [968]))
    assert (stored(("a", 1)), stored(("a", 2))) == ([968], None)


def test_a_changed_harness_sees_no_old_result(monkeypatch):
    store(("key", 968))
    monkeypatch.setattr(cache, "code_fingerprint", lambda: "another release")
    assert stored("key") is None


def test_a_flipped_bit_is_never_served(caplog):
    store(("key", 968))
    with sqlite3.connect(results_folder() / "cache.db") as database:
        (value,) = database.execute("select value from Cache").fetchone()
        database.execute(
            "update Cache set value = ?", [value[:-6] + bytes([value[-6] ^ 1]) + value[-5:]]
        )
    assert stored("key") is None
    assert "bpfspill cache clear" in caplog.text


def test_a_damaged_database_is_passed_over_and_can_be_cleared(caplog, bpfspill):
    store(("key", 968))
    (results_folder() / "cache.db").write_bytes(b"not a database" * 100)
    assert stored("key") is None
    assert "going on without the cache" in caplog.text
    assert bpfspill("cache", "clear", "--format", "json").json["bytes"] == 0
    store(("key", 24))
    assert stored("key") == 24


def test_a_cache_that_cannot_be_written_is_passed_over(caplog):
    results_folder().write_text("a file where the folder should be")
    store(("key", 968))
    assert "going on without the cache" in caplog.text


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    for index in range(100):
        store((index, random.Random(index).randbytes(10_000)))
    assert stored(0) is None
    assert stored(99) is not None
