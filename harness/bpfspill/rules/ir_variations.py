"""Seeded generators of small functions in IR, to follow IR_PRELUDE.

The optimiser would undo most of these shapes. They use typed pointers, which every release reads.
"""

from random import Random

IR_PRELUDE = "declare void @work()\ndeclare i32 @get()\n" + "".join(
    f"declare void @take{bits}(i{bits})\n" for bits in (8, 16, 32, 64)
)
_WIDTHS = (8, 16, 32, 64)
_OPERATIONS = ("add", "sub", "mul", "and", "or", "xor")
_EDGES = (1 << 15, 1 << 16, 1 << 31)


def _two_blocks(signature: str, first: list[str], second: list[str]) -> str:
    """A function whose second block runs only if its last parameter isn't zero."""
    branch = ["%go = icmp ne i64 %n, 0", "br i1 %go, label %more, label %done"]
    body = [*first, *branch, "more:", *second, "call void @work()", "br label %done"]
    return "\n".join([f"define void {signature}, i64 %n) {{", *body, "done:", "ret void", "}\n"])


def _use(random: Random, value: str, bits: int) -> str:
    if random.random() < 0.4:
        return f"call void @take{bits}(i{bits} {value})"
    address = f"i{bits}* inttoptr (i64 {8 * random.randrange(1, 4000)} to i{bits}*)"
    return f"store {random.choice(('', 'volatile '))}i{bits} {value}, {address}, align {bits // 8}"


def load_function(random: Random, name: str) -> str:
    """A load of any width, with or without a cast, used up to four times in two blocks."""
    bits, cast_bits = random.choice(_WIDTHS), random.choice(_WIDTHS)
    qualifier = random.choice(("", "", "volatile "))
    blocks = [[f"%x = load {qualifier}i{bits}, i{bits}* %p, align {bits // 8}"], []]
    uses = [(random.randrange(2), "%x", bits) for _ in range(random.choice((0, 1, 1, 2)))]
    cast_block = 0
    if cast_bits != bits:
        cast = "trunc" if cast_bits < bits else random.choice(("zext", "sext"))
        cast_block = random.choice((0, 0, 1))
        blocks[cast_block].append(f"%y = {cast} i{bits} %x to i{cast_bits}")
    for _ in range(random.randint(1, 2)):
        uses.append((random.randint(cast_block, 1), "%x" if cast_bits == bits else "%y", cast_bits))
    random.shuffle(uses)
    for block, value, width in uses:
        blocks[block].append(_use(random, value, width))
    return _two_blocks(f"@{name}(i{bits}* %p", *blocks)


def operation_function(random: Random, name: str) -> str:
    """A 64-bit operation whose result is truncated, and sometimes used whole as well."""
    bits, operation = random.choice(_WIDTHS[:3]), random.choice(_OPERATIONS)
    blocks = [[f"%x = {operation} i64 %a, %b", f"%y = trunc i64 %x to i{bits}"], []]
    for value, width in [("%y", bits)] * random.randint(1, 3) + [("%x", 64)] * random.randrange(2):
        random.choice(blocks).append(_use(random, value, width))
    return _two_blocks(f"@{name}(i64 %a, i64 %b", *blocks)


def address_function(random: Random, name: str) -> str:
    """An access at a register or a global, plus an index, plus an offset near some limit."""
    size = random.choice((1, 1, 2, 4, 8))
    held = f"i{8 * size}"
    distance = random.choice((0, random.randrange(70000), *(random.choice(_EDGES),) * 3))
    offset = random.choice((1, -1)) * (distance // size + random.randint(-2, 2))
    base, row, steps = random.choice(("%p", "%p", f"@{name}_table")), held, []
    if random.random() < 0.6:
        row = f"[{random.choice((1, 1, 2, 3, 8))} x {held}]"
        indexed = f"getelementptr {row}, {row}* {base}, i64 %i, i64"
        base, steps = "%a", [f"%a = {indexed} 0"]
    if steps and random.random() < 0.5:
        steps = [f"%a = {indexed} {offset}"]
    elif offset:
        base, steps = "%b", [*steps, f"%b = getelementptr {held}, {held}* {base}, i64 {offset}"]
    place = f"{held}* {base}, align {size}"
    access = random.choice(
        (
            [f"%x = load {held}, {place}", f"call void @take{8 * size}({held} %x)"],
            [f"store {held} {random.choice(('%v', '7'))}, {place}"],
        )
    )
    lines, cut = steps + access, random.randint(0, len(steps))
    table = f"@{name}_table = external global {row}, align {random.choice((size, 8))}\n"
    return table + _two_blocks(f"@{name}({row}* %p, i64 %i, {held} %v", lines[:cut], lines[cut:])


def extension_function(random: Random, name: str) -> str:
    """32-bit values of every origin meet in phis and loops, and are then extended."""
    lines = ["entry:", "%w = add i32 %a, 1"]
    values, block = ["%w"], "entry"

    def origin(result: str) -> str:
        return f"{result} = " + random.choice(
            (
                *["load volatile i32, i32* %p, align 4"] * 4,
                *[f"{random.choice(('add', 'xor', 'lshr'))} i32 {random.choice(values)}, 3"] * 2,
                "call i32 @get()",
                "trunc i64 %b to i32",
                f"select i1 %c, i32 {random.choice(values)}, i32 {random.choice(values)}",
            )
        )

    lines.append("%c = icmp ugt i64 %b, 9")
    for n in range(random.randint(1, 4)):
        test = [f"%t{n} = load volatile i32, i32* %p, align 4", f"%c{n} = icmp eq i32 %t{n}, {n}"]
        old, new = random.choice([*values, *values, "%a", "5"]), f"%new{n}"
        if random.random() < 0.7:
            lines += [*test, f"br i1 %c{n}, label %side{n}, label %join{n}", f"side{n}:"]
            lines += ["call void @work()", origin(new), f"br label %join{n}", f"join{n}:"]
            new = random.choice((new, new, random.choice(values)))
            lines.append(f"%v{n} = phi i32 [{old}, %{block}], [{new}, %side{n}]")
        else:
            lines += [f"br label %loop{n}", f"loop{n}:"]
            lines += [f"%h{n} = phi i32 [{old}, %{block}], [%v{n}, %next{n}]", *test]
            lines += [f"br i1 %c{n}, label %side{n}, label %next{n}", f"side{n}:"]
            lines += ["call void @work()", origin(new), f"br label %next{n}", f"next{n}:"]
            lines += [f"%v{n} = phi i32 [%h{n}, %loop{n}], [{new}, %side{n}]"]
            lines += [f"%u{n} = load volatile i32, i32* %p, align 4"]
            lines += [
                f"%d{n} = icmp eq i32 %u{n}, 0",
                f"br i1 %d{n}, label %loop{n}, label %join{n}",
            ]
            lines.append(f"join{n}:")
        values.append(f"%v{n}")
        block = f"join{n}"
    for n, value in enumerate(dict.fromkeys([values[-1], random.choice([*values, "%a"])])):
        lines.append(f"%e{n} = {random.choice(('zext', 'zext', 'sext'))} i32 {value} to i64")
        lines.append(f"call void @take64(i64 %e{n})")
    return "\n".join([f"define void @{name}(i32* %p, i32 %a, i64 %b) {{", *lines, "ret void\n}\n"])
