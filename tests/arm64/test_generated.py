"""The machine code that the proxy generates for arm64, run under emulation."""

import itertools
import math
import operator
import re
import struct

import pytest

from tests.arm64.cross import BASE, assembled, binutil, emulate, program

WORD = 2**64
# A filter follows its function, and data follows that.
FILTER, DATA = BASE + 0x100, BASE + 0x1000
SVE, ATOMICS = 1 << 22, 1 << 8
INTEGERS = [0, 1, 7, 4095, 4096, 2**31, 2**47 + 2**16, 2**63, WORD - 9]
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@pytest.fixture(scope="module")
def runner():
    return program("runner", "-static", "-O1", "-march=armv8.2-a+sve", "-fno-tree-vectorize")


@pytest.fixture(scope="module")
def symbols(runner):
    return {name: int(at, 16) for at, name in re.findall(r"(\w+) [TW] (\w+)", binutil("nm", runner))}


@pytest.fixture(autouse=True)
def processor(arm, monkeypatch):
    def choose(capabilities):
        monkeypatch.setattr(arm.encoding, "capabilities", lambda: capabilities)

    choose(SVE | ATOMICS)
    return choose


def results(runner, cases, **options):
    """Each case has a function's code and its two arguments."""
    text = "".join(f"{a % WORD} {b % WORD} {len(code)} {code.hex()}\n" for code, a, b in cases)
    return [int(line) if line.isdigit() else line for line in emulate(runner, text, **options)]


def bits(number):
    return int.from_bytes(struct.pack("<d", number), "little")


def test_operators(arm, runner):
    first, second = arm.assembler.local_variables(2)
    names = {f"__{it}__": getattr(operator, f"__{it}__") for it in ("add", "sub", "and", "or", "xor")}
    names |= {"equals": operator.eq, "differs": operator.ne, "below": operator.lt}
    cases = {
        (arm.assembler.function(2, arm.assembler.returns(getattr(first, name)(operand))), a, b): compute(a, b)
        % WORD
        for name, compute in names.items()
        for a, b in itertools.product(INTEGERS[::2], INTEGERS)
        for operand in (second, b)
    }

    assert results(runner, cases) == list(cases.values())


def test_loops_memory_calls_and_system_calls(arm, runner, symbols):
    a = arm.assembler
    count, total, text = a.local_variables(3)
    printf, strlen = a.value(symbols["printf"]), a.value(symbols["length"])
    code = a.function(
        2,
        a.system_call(arm.cpu.Syscall.WRITE, 1, b"first\n", 6),
        text.set(b"abcdefghij"),
        a.repeat(
            count,
            count.set(count - 1),
            a.when(
                count & 1, (text + count).at(size=1).set(ord("x")), otherwise=[total.set(total << 4 | count)]
            ),
        ),
        text.at(6, size=4).set(0x21),
        printf(b"%s %ld %ld %ld %ld\n", text, strlen(text), -1, text.at(size=2), a.value(-1).as_int() >> 28),
        a.returns(total),
    )

    assert results(runner, [(code, 5, 9)]) == ["first", f"axcxef! 7 -1 {0x7861} 15", 0x9420]


@pytest.mark.parametrize(("capabilities", "length"), [(0, 16), (SVE, 32), (SVE, 256)])
def test_a_call_keeps_the_vector_registers(arm, runner, symbols, processor, capabilities, length):
    processor(capabilities)
    a, back = arm.assembler, arm.encoding.words(0xD61F0380)
    clobber = a.value(symbols["clobber_vectors"])()
    stub = a.call_stub([clobber], symbols["errno_location"]).removesuffix(arm.cpu.TRAP_INSTRUCTION)
    check = a.jump_to(symbols["keeps_vectors"]).ljust(FILTER - BASE, b"\0")
    cases = [(check + code + back, FILTER, length) for code in (stub, clobber.code)]

    assert results(runner, cases, vector_bytes=length) == [1, 0]


@pytest.mark.parametrize("size", [4, 8])
def test_the_sum_of_floats(arm, runner, size):
    a, numbers = arm.assembler, [2.5, math.nan, -math.inf, -1.0, math.inf, 8.0]
    data = struct.pack(f"<3d2Q6{'fd'[size // 8]}", math.inf, -math.inf, 0, 0, 0, *numbers)
    code = a.function(1, a.value(FILTER)(DATA + 40, len(numbers), DATA), a.returns((a.Local(0) + DATA).at()))
    code = (code.ljust(FILTER - BASE, b"\0") + arm.encoding.tally(size)).ljust(DATA - BASE, b"\0") + data

    assert results(runner, [(code, 8 * at, 0) for at in range(5)]) == [*map(bits, (-1, 8, 9.5)), 1, 3]


def filtered(arm, function, site, condition, skips=0):
    """The function with a filter at that offset. A hit sets x2 to 1."""
    detour = arm.detour.Detour.at(BASE + site, [], lambda at, size: function[at - BASE :][:size])
    made = arm.filter_code.FilterCode(FILTER, detour, condition, DATA, skips and DATA + 8)
    image = bytearray(function.ljust(FILTER - BASE, b"\0") + made.code).ljust(DATA - BASE, b"\0")
    image[site : site + 4] = arm.detour.jump(BASE + site, made.entry)
    image[made.trap - BASE : made.trap - BASE + 4] = arm.encoding.load_number(2, 1)
    return bytes(image) + arm.cpu.TRAP_INSTRUCTION * 2 + struct.pack("<q", skips)


def conditions():
    """Each node with its arguments in x0 and x1, and what it should give."""
    left, right = ("register", 0), ("register", 1)
    arithmetic = {"+": "add", "-": "sub", "*": "mul"} | COMPARISONS
    for is_signed, (a, b) in itertools.product((False, True), [(7, 3), (-7, 3), (5, 5), (3, -7)]):
        x, y = (a, b) if is_signed else (a % WORD, b % WORD)
        quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        values = {sign: getattr(operator, name)(x, y) for sign, name in arithmetic.items()}
        for sign, value in (values | {"/": quotient, "%": x - quotient * y, ">>": x >> y % 64}).items():
            yield ("integer", sign, is_signed, left, right), a, b, value
        for size in (1, 2, 4):
            yield ("fit", size, is_signed, left), a, b, a if is_signed else a % 256**size
    for a, b in [(1.5, -4.0), (2.0, 2.0), (-1.0, 3.0), (math.nan, 1.0)]:
        for sign, name in (COMPARISONS if math.isnan(a) else arithmetic | {"/": "truediv"}).items():
            value = getattr(operator, name)(a, b)
            yield (
                ("float", sign, left, right),
                bits(a),
                bits(b),
                value if sign in COMPARISONS else bits(value),
            )
    yield ("convert", "long", "double", left), -3, 0, bits(-3)
    yield ("convert", "long", "float", left), 2**24 + 1, 0, bits(2**24)
    yield ("convert", "double", "float", left), bits(1 + 2**-30), 0, bits(1)
    yield ("convert", "double", "long", left), bits(-2.75), 0, -2
    yield ("convert", "bits", "double", left), 0x3FC00000, 0, bits(1.5)
    yield ("register", 65), 0, 12, 12
    yield ("load", 8, ("register", 31)), 34, 0, 34


def test_a_filter_computes_as_c_does(arm, runner, tmp_path):
    function = assembled(tmp_path, "fmov d1, x1; str x0, [sp, #-16]!; mov x0, x2; add sp, sp, #16; ret")
    cases = [
        (filtered(arm, function, 8, ("integer", "==", False, node, ("constant", value + miss))), a, b)
        for node, a, b, value in conditions()
        for miss in (0, 1)
    ]
    by_zero = filtered(arm, function, 8, ("integer", "/", True, ("register", 0), ("register", 1)))

    assert results(runner, [*cases, (by_zero, 1, 0)]) == [1, 0] * (len(cases) // 2) + ["fault"]


def test_a_filter_skips_so_many_hits(arm, runner, tmp_path):
    function = assembled(tmp_path, "mov x0, #0; 1: add x0, x0, #1; cbz x2, 1b; ret")

    assert results(runner, [(filtered(arm, function, 4, ("constant", 1), skips=5), 0, 0)]) == [6]


@pytest.mark.parametrize("capabilities", [0, SVE])
def test_a_displaced_instruction_does_what_it_did(arm, runner, tmp_path, processor, capabilities):
    processor(capabilities)
    start = (
        "mov x3, x30; adr x4, 2f; mov x9, #3; mov x10, #5; mov x11, #7; mov x16, #9; fmov d0, x9; cmp x0, #0"
    )
    end = "add x0, x0, #100; 1: fmov x5, d0; mrs x6, fpsr"
    end += (
        "".join(f"; add x0, x{it}, x0, lsl #1" for it in (5, 6, 9, 10, 11, 16))
        + "; ret x3; 2: mov x0, x30; ret"
    )
    sites = [
        "b 1f",
        "b.eq 1f",
        "cbnz x0, 1f",
        "tbz x0, #0, 1f",
        "bl 2f",
        "blr x4",
        "adr x0, 2f",
        "adrp x0, 2f",
    ]
    # It divides by zero, which must not show in the program's flags.
    never = ("float", "<", ("float", "/", ("constant", bits(1)), ("constant", 0)), ("constant", 0))
    plain, patched = [], []
    for site in [*sites, "cset x0, eq"]:
        function = assembled(tmp_path, f"{start}; {site}; {end}")
        plain += [(function, it, 0) for it in (0, 1)]
        patched += [(filtered(arm, function, 32, never), it, 0) for it in (0, 1)]

    assert results(runner, patched) == results(runner, plain)
    for site in ("ldr x0, 1f; 1:", "svc #0", "paciasp", "blr x30"):
        with pytest.raises(arm.detour.Immovable):
            filtered(arm, assembled(tmp_path, site), 0, never)
