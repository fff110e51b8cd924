import os
import shutil

import pytest

from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.toolchains import expand_specs, resolve
from bpfspill.system.errors import InputError, ToolchainError

COPY = b"int meow[128]; void cpy(char *d) { __builtin_memcpy(d, meow, 512); }"


@pytest.mark.parametrize(
    ("release", "default_cpu", "has_v4", "has_llc", "misaligned", "frame_pass"),
    [
        ("9", "v1", False, True, False, "prologepilog"),
        ("19", "v1", True, True, False, "prologepilog"),
        ("22", "v3", True, True, True, "prologepilog"),
        ("23", "v3", True, None, True, "prolog-epilog"),
    ],
)
def test_abilities_are_probed(
    toolchain, release, default_cpu, has_v4, has_llc, misaligned, frame_pass
):
    found = toolchain(release)
    assert found.release == int(release)
    assert found.abilities.default_cpu == default_cpu
    assert ("v4" in found.abilities.cpus) == has_v4
    assert found.abilities.misaligned_feature == misaligned
    assert found.abilities.frame_pass == frame_pass
    assert not found.abilities.assertions
    assert has_llc is None or bool(found.llc) == has_llc


def test_lists_and_ranges():
    assert expand_specs("19..21, 9,20") == ["19", "20", "21", "9"]
    with pytest.raises(InputError, match="empty"):
        expand_specs("23..19")
    with pytest.raises(InputError, match="older than 9"):
        resolve("8")


def test_a_folder_a_command_and_an_llc_are_toolchains(toolchain, monkeypatch):
    release = toolchain("19")
    monkeypatch.setenv("PATH", f"{release.clang.parent}{os.pathsep}{os.environ['PATH']}")
    for spec in (release.clang.parent.parent, release.clang.name, release.llc):
        found = resolve(spec)
        assert (found.version, found.llc_is_backend) == (release.version, spec == release.llc)
        assert build(found, Unit(COPY, ("-mcpu=v3",))).frames["cpy"].size == 968


def test_the_version_number_is_not_trusted(wrapped_clang):
    liar = resolve(wrapped_clang(after="out = out.replace(b'version 22.1.0', b'version 12.0.0')"))
    assert (liar.version, liar.abilities.default_cpu) == ("12.0.0", "v3")
    assert "v4" in liar.abilities.cpus


def test_a_compiler_rebuilt_in_place_is_another_compiler(wrapped_clang):
    before = resolve(wrapped_clang())
    after = resolve(wrapped_clang(before="argv = ['-mcpu=v2', *argv]"))
    assert before.spec == after.spec
    assert before.fingerprint != after.fingerprint
    assert after.abilities.default_cpu == "v2"


def test_what_is_no_compiler_is_refused(tmp_path):
    for spec, cause in [
        ("no-such-clang", "not a release, a command or a path"),
        (tmp_path, "holds no clang and no llc"),
        (shutil.which("true"), "not a clang or an llc"),
    ]:
        with pytest.raises(ToolchainError, match=cause):
            resolve(spec)
