"""What the analyses need to know of the kernel's helpers, kfuncs and program types."""

from typing import Final

from bpfspill.core.helper_buffers import BUFFERS, CALLBACKS

TAIL_CALL: Final = 12
TIMER_SET_CALLBACK: Final = 170
LOOP: Final = 181
ARGUMENT_REGISTERS: Final = 5

# By the helper's number, how many arguments it takes. The list is closed: newer calls are kfuncs.
_ARGUMENT_COUNTS: Final = (
    "02423050055533002131442215435333231032322103231125434424352242243254544444434141"
    "02425513224431111115543334442155333321044511305312432222111114443423354142124202"
    "0315453413231111341454332101144533231442255333220442"
)
HELPER_COUNT: Final = len(_ARGUMENT_COUNTS)

# The helpers that run a callback at once: the registers of the callback and of its context, and
# the register in which the callback receives that context.
CALLBACK_REGISTERS: Final = {
    helper: (each.function + 1, each.function + 2, each.parameter + 1)
    for helper, each in CALLBACKS.items()
}

# For the commonest helpers, the register that points to the one buffer that they write, with its
# size in the next register; 0 if they write none. Any other may write through every argument.
WRITTEN_BUFFERS: Final = dict.fromkeys(CALLBACK_REGISTERS, 0) | {
    helper: sum(buffer.pointer + 1 for buffer in buffers if buffer.is_written)
    for helper, buffers in BUFFERS.items()
    if all(buffer.size is not None for buffer in buffers if buffer.is_written)
}

# By helper, the registers of each buffer that the verifier checks and of its size. The source of a
# bpf_probe_read, which shares its size with the destination, may be any number.
SIZED_BUFFERS: Final = {
    helper: [(b.pointer + 1, b.size + 1) for b in buffers if b.size and b.size > b.pointer]
    for helper, buffers in BUFFERS.items()
}

# By helper, the register of each buffer whose size the map in r1 gives, and whether it is a key.
MAP_BUFFERS: Final = {
    helper: [(each.pointer + 1, each.part == "key") for each in buffers if each.part]
    for helper, buffers in BUFFERS.items()
}

# The helpers whose result the verifier bounds. These return an error, or at most the size that is
# in this register: bpf_probe_read_str and its kin, bpf_get_stack and bpf_get_task_stack.
MEASURING_HELPERS: Final = {45: 2, 114: 2, 115: 2, 67: 3, 141: 3}
MOST_ERROR: Final = 4095
PROCESSOR_ID: Final = 8
# The helpers that return a pointer: to a map's value, a socket, a task or the like.
POINTING_HELPERS: Final = frozenset(
    (1, 81, 84, 85, 95, 96, 98, 99, 107, 131, 136, 137, 138, 139, 140, 145, 153, 154, 156, 158)
) | {162, 175, 178, 194, 195, 196, 203, 210}

# The kfuncs whose callback runs later, on a stack of its own, and the register that holds it.
_DEFERRING_KFUNCS: Final = {
    "bpf_wq_set_callback": 2,
    "bpf_task_work_schedule": 4,
    "bpf_call_rcu": 3,
}
# From release 21, what is left of code with undefined behaviour.
TRAP: Final = "__bpf_trap"
# Without BTF, only its name tells a kfunc from a function of another file.
KFUNC_PREFIXES: Final = ("bpf_", "__bpf_", "scx_bpf_", "hid_bpf_")

# The packet pointers by offset, in struct xdp_md and struct __sk_buff.
XDP_FIELDS: Final = {0: "data", 4: "data_end", 8: "data_meta"}
SOCKET_BUFFER_FIELDS: Final = {76: "data", 80: "data_end", 140: "data_meta"}
PACKET_FIELDS: Final = XDP_FIELDS | SOCKET_BUFFER_FIELDS
# Those that are declared with 64 bits: in sk_msg_md and sk_reuseport_md, and in bpf_sock_ops.
MESSAGE_FIELDS: Final = {0: "data", 8: "data_end"}
SOCKET_OPERATION_FIELDS: Final = {192: "skb_data", 200: "skb_data_end"}

SOCKET_BUFFER_PROGRAMS: Final = (
    *("tc", "tcx", "classifier", "action", "netkit", "sk_skb", "cgroup_skb", "flow_dissector"),
    *("lwt_in", "lwt_out", "lwt_xmit", "lwt_seg6local"),
)
# These see no packet, and may be given a private stack.
TRACING_PROGRAMS: Final = (
    *("kprobe", "kretprobe", "uprobe", "uretprobe", "ksyscall", "kretsyscall", "usdt"),
    *("kprobe.multi", "kretprobe.multi", "uprobe.multi", "uretprobe.multi", "perf_event"),
    *("kprobe.session", "uprobe.session", "raw_tracepoint.w", "raw_tp.w"),
    *("tracepoint", "tp", "raw_tracepoint", "raw_tp", "tp_btf", "fentry", "fexit", "fmod_ret"),
)


def argument_count(helper: int) -> int:
    return int(_ARGUMENT_COUNTS[helper]) if 0 < helper < HELPER_COUNT else ARGUMENT_REGISTERS


def deferred_callback_register(kfunc: str) -> int:
    """0 unless the kfunc arranges for a callback to run later."""
    for prefix, register in _DEFERRING_KFUNCS.items():
        if kfunc.startswith(prefix):
            return register
    return 0


def program_type(section: str) -> str:
    """As libbpf reads it from the section's name. Empty for the sections of subprograms."""
    if section == ".text" or section.startswith(".text."):
        return ""
    return section.lstrip("?").partition("/")[0]
