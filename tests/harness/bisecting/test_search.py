"""The order of the search, over more releases than a test could fetch."""

from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpfspill.bisecting.lines import ListedLine, ReleaseLine
from bpfspill.bisecting.search import Search
from bpfspill.core.triage.trials import Trial
from bpfspill.llvm.toolchains import conda_forge, store

OFFERED = [f"{major}.1.{patch}" for major in range(9, 24) for patch in range(8)]


class Recorded(dict):
    def __missing__(self, spec):
        version = spec if "." in spec else f"{spec}.1.7"
        self[spec] = Trial(spec, SimpleNamespace(spec=version, version=version))
        return self[spec]


def search_releases(monkeypatch, first_bad, installed=()):
    offers = [conda_forge.Offer(version, "", None) for version in OFFERED]
    monkeypatch.setattr(conda_forge, "offers", lambda: offers)
    monkeypatch.setattr(store, "installed", lambda: list(installed))
    trials = Recorded()

    def is_bad(trial):
        return OFFERED.index(trial.name) >= OFFERED.index(first_bad)

    (found,) = Search(ReleaseLine(True), trials, is_bad).boundaries(trials["9"], trials["23"])
    assert found.after.name == first_bad
    assert found.before.name == OFFERED[OFFERED.index(first_bad) - 1]
    assert len({trial.name for trial in trials.values()}) == len(trials)
    return list(trials)[2:]


def test_a_change_of_major_costs_one_patch_level(monkeypatch):
    assert search_releases(monkeypatch, "20.1.0") == ["16", "19", "21", "20", "20.1.0"]


def test_what_is_installed_goes_first(monkeypatch):
    assert search_releases(monkeypatch, "20.1.0", ["19.1.7", "20.1.7"]) == ["19", "20", "20.1.0"]


@pytest.mark.parametrize("first_bad", ["10.1.3", "17.1.7", "23.1.1"])
def test_a_change_within_a_major_is_found_by_halving(monkeypatch, first_bad):
    assert len(search_releases(monkeypatch, first_bad)) <= 4 + 1 + 3


@given(st.lists(st.sampled_from(["ok", "spills", "libcall", None]), min_size=2, max_size=12))
def test_every_flip_of_a_list_is_found_with_what_hides_it(states):
    specs, trials = [f"{index}.0.0" for index in range(len(states))], Recorded()
    search = Search(ListedLine(specs), trials, lambda trial: states[specs.index(trial.spec)])
    found = search.all_boundaries(trials[specs[0]], trials[specs[-1]])
    known = [index for index, state in enumerate(states) if state]
    assert [(b.before.spec, b.after.spec, set(b.untested)) for b in found] == [
        (specs[left], specs[right], set(specs[left + 1 : right]))
        for left, right in pairwise(known)
        if states[left] != states[right]
    ]
