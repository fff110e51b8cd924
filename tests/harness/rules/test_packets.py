import pytest

from bpfspill.core.verifier.packets import truncated_packet_pointers
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.elf import read_object

TRUNCATE = 'asm volatile("%0 <<= 32; %0 >>= 32" : "+r"(at));'


def truncated(checks):
    return [name for name, check in checks.items() if check.findings]


def test_the_peephole_saves_a_pointer_at_a_phi_but_not_in_a_loop(rules):
    assert truncated(rules("packet-pointer.c", 22)) == ["in_a_loop"]
    without = rules("packet-pointer.c", 22, flags=("-mllvm", "-disable-bpf-peephole"))
    assert truncated(without) == ["chosen_byte", "in_a_loop"]
    assert not any(check.disagreement for check in without.values())


@pytest.mark.parametrize(
    ("section", "body", "finding"),
    [
        ("tc", f"long at = ctx[19]; {TRUNCATE} return *(char *)at;", "data is truncated"),
        ("other", f"long at = ctx[35]; {TRUNCATE} return ((char *)at)[3];", "data_meta is"),
        ("xdp", f"long at = ctx[1]; {TRUNCATE} return at > ctx[0];", "used as a bound"),
        ("xdp", "volatile unsigned at = ctx[0]; return *(char *)(long)at;", "as an address"),
        ("xdp", "volatile long at = ctx[0]; return *(char *)at;", None),
        ("xdp", "return table[(ctx[1] - ctx[0]) & 63];", None),
        ("tc", f"long at = ctx[0]; {TRUNCATE} return table[at];", None),
        ("other", f"long at = ctx[0]; {TRUNCATE} return table[at];", None),
    ],
)
def test_findings_from_the_object_alone(toolchain, section, body, finding):
    source = (
        f'char table[64]; __attribute__((section("{section}"))) int f(unsigned *ctx) {{{body}}}'
    )
    obj = read_object(build(toolchain("22"), Unit(source.encode())).object)
    found = truncated_packet_pointers(obj, obj.functions["f"])
    assert [finding in sentence for sentence in found] == [True] if finding else not found
