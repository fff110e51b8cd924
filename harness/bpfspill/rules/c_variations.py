"""Seeded generators of small functions in C, to follow C_PRELUDE."""

from random import Random

_WIDTHS = (8, 16, 32, 64)
C_PRELUDE = "typedef signed char s8; typedef short s16; typedef int s32; typedef long s64;\n"


def feature_function(random: Random, name: str) -> str:
    """C that uses every feature on a CPU that has them all."""
    narrow, wide = random.choice(_WIDTHS[:2]), random.choice(_WIDTHS[1:])
    kind = random.choice(("long", "unsigned long"))
    return f"""
        void {name}_work(long);
        void {name}(volatile s{narrow} *p, volatile int *q, {kind} a, {kind} b) {{
            {name}_work(*p);
            {name}_work((s{narrow})a);
            {name}_work(__builtin_bswap{wide}(b));
            *p = {random.randint(1, 99)};
            *q += *q;
            if (a < b) {name}_work(1);
            if (*q > {random.randint(1, 99)}) {name}_work(2);
        #ifdef __BPF_FEATURE_SDIV_SMOD
            {name}_work((long)a {random.choice("/%")} (long)b);
        #endif
        }}
    """


def refusal_function(random: Random, name: str) -> str:
    """One construct that some CPU or release refuses, or its nearest accepted form."""
    family = random.choice((_arguments, _aggregate, _division, _atomic, _atomic, _library, _alloca))
    return family(random, name, f"s{random.choice(_WIDTHS)}") + "\n"


def _arguments(random: Random, name: str, integer: str) -> str:
    types = [integer, *(f"s{random.choice(_WIDTHS)}" for _ in range(random.randint(3, 7)))]
    names = [f"a{n}" for n in range(len(types))]
    parameters = ", ".join(map("{} {}".format, types, names))
    caller = f"void {name}(void) {{ {name}_to({', '.join('1' * len(types))}); }}"
    forms = (
        f"long {name}({parameters}) {{ return {' + '.join(names)}; }}",
        f"long {name}({integer} a, ...) {{ return a; }}",
        f"void {name}_to({parameters}); {caller}",
        f"void {name}_to({integer}, ...); {caller}",
    )
    return random.choice(forms)


def _aggregate(random: Random, name: str, integer: str) -> str:
    record = f"struct {name}_s"
    forms = (
        f"{record} {name}({record} *p) {{ return *p; }}",
        f"{record} {name}_to(void); long {name}(void) {{ return {name}_to().v[0]; }}",
        f"void {name}_to({record}); void {name}({record} *p) {{ {name}_to(*p); }}",
        f"long {name}(long a, long b, long c, long d, {record} s) {{ return s.v[0]; }}",
    )
    return f"{record} {{ {integer} v[{random.choice((1, 2, 3, 5, 9))}]; }}; {random.choice(forms)}"


def _division(random: Random, name: str, integer: str) -> str:
    divisor = random.choice(("b", "b", 3, 7, 8, -4, -10, 64, random.randint(2, 120)))
    quotient = f"a {random.choice('/%')} {divisor}"
    return f"{integer} {name}({integer} a, {integer} b) {{ return {quotient}; }}"


def _atomic(random: Random, name: str, _: str) -> str:
    integer = f"s{random.choice((8, 16, 32, 32, 32, 64, 64, 64))}"
    operation = random.choice(("add", "add", "sub", "and", "or", "xor"))
    forms = (
        f"__sync_fetch_and_{operation}(p, v)",
        f"__atomic_fetch_{operation}(p, v, __ATOMIC_RELAXED)",
        f"__atomic_fetch_{operation}(p, v, __ATOMIC_SEQ_CST)",
        "__sync_lock_test_and_set(p, v)",
        "__sync_val_compare_and_swap(p, v, 1)",
    )
    statement = random.choice(("", "return ")) + random.choice(forms)
    return f"{integer} {name}({integer} *p, {integer} v) {{ {statement}; return 0; }}"


def _library(random: Random, name: str, integer: str) -> str:
    real, whole = random.choice(("float", "double")), random.choice(("s32", "s64"))
    wide = random.choice(("__int128", "unsigned __int128"))
    memory = random.choice(("memcpy(p, q, n)", "memmove(p, q, n)", "memset(p, 1, n)"))
    forms = (
        f"({real} *p, {real} *q) {{ *p {random.choice('+-*/')}= *q; }}",
        f"({real} *p, {whole} *q) {{ {random.choice(('*p = *q', '*q = *p'))}; }}",
        f"({wide} *p, {wide} *q) {{ *p {random.choice('*/%')}= *q; }}",
        f"(char *p, char *q, {integer} n) {{ __builtin_{memory}; }}",
    )
    return f"void {name}{random.choice(forms)}"


def _alloca(random: Random, name: str, integer: str) -> str:
    room = f"{integer} room[{random.choice(('n', 'n', 'n + 1', '9'))}]"
    return f"void {name}_to(void *); void {name}(int n) {{ {room}; {name}_to(room); }}"


def packet_function(random: Random, name: str) -> str:
    """An XDP program that keeps a packet pointer in 32 or 64 bits, and is otherwise valid."""
    kinds = ("unsigned", "unsigned", "unsigned long")
    lines = [f"{random.choice(kinds)} start = ctx[0]; {random.choice(kinds)} end = ctx[1];"]
    for _ in range(random.randint(0, 2)):
        renew = random.choice(("start = ctx[0];", "end = ctx[1];"))
        forms = (
            f"if (ctx[3] == {random.randrange(9)}) {renew}",
            f'_Pragma("nounroll") for (int turn = 0; turn < 3; turn++) if (ctx[3] == 7) {renew}',
            "if (ctx[4] == 5) return (end - start) & 3;",
            "if (((long (*)(void))7)() == 1) return 1;",
        )
        lines.append(random.choice(forms))
    reach = random.randint(1, 40)
    return f"""
        __attribute__((section("xdp"))) int {name}(volatile unsigned *ctx) {{
            {" ".join(lines)}
            unsigned char *at = (void *)(long)start;
            return at + {reach} > (unsigned char *)(long)end ? 0 : at[{reach - 1}] & 3;
        }}
    """
