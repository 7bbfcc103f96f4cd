"""Where control goes from each instruction of a function. Only lengths and jumps are decoded."""

import re
from collections.abc import Iterator

from dap_proxy.arch.records import Instruction
from dap_proxy.arch.x86_64 import cpu

_PREFIXES = re.compile(rb"[\x26\x2e\x36\x3e\x64-\x67\xf0\xf2\xf3]*[\x40-\x4f]?")
# What follows each opcode, after the opcode maps in Intel's manual, volume 2, appendix A. A digit is the
# size of an immediate, and `z` is one of 2 or 4 bytes. `m` is a ModRM operand, `b` is one with a byte after
# it, and `Z` one with a `z`. The opcodes marked `?` are special cases in `_decode`.
_ONE_BYTE = (
    "mmmm1z00mmmm1z0?" "mmmm1z00mmmm1z00" "mmmm1z00mmmm1z00" "mmmm1z00mmmm1z00"
    "0000000000000000" "0000000000000000" "00?m0000zZ1b0000" "1111111111111111"
    "bZbbmmmmmmmmmmmm" "0000000000000000" "888800001z000000" "11111111????????"
    "bb20??bZ30200100" "mmmm0000mmmmmmmm" "1111111144010000" "000000??000000mm"
)  # fmt: skip
_TWO_BYTES = (
    "mmmm000000000m0b" "mmmmmmmmmmmmmmmm" "mmmm0000mmmmmmmm" "00000000?0?00000"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "bbbbmmm0mm00mmmm"
    "4444444444444444" "mmmmmmmmmmmmmmmm" "000mbm00000mbmmm" "mmmmmmmmmmbmmmmm"
    "mmbmbbbm00000000" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"
)  # fmt: skip
# The lengths of the VEX and EVEX prefixes.
_VECTOR = {0xC5: 2, 0xC4: 3, 0x62: 4}
_JUMPS = {0xE9, 0xEB}
_CONDITIONAL = {*range(0x70, 0x80), *range(0xE0, 0xE4), *range(0x180, 0x190)}
# `ret`, `int3`, `hlt` and `ud2`.
_ENDS = {0xC2, 0xC3, 0xCC, 0xF4, 0x10B}
_NOPS = {0x90, 0x11F}


def _modrm_size(code: bytes, at: int) -> int:
    mode, base = code[at] >> 6, code[at] & 7
    has_index = mode != 3 and base == 4
    is_absolute = mode == 0 and (code[at + 1] & 7 if has_index else base) == 5
    return 1 + has_index + (4 if mode == 2 or is_absolute else mode == 1)


def _decode(code: bytes) -> tuple[int, int, int]:
    """The opcode with its map's number above the low byte, and where its operands start and end."""
    match = _PREFIXES.match(code)
    prefixes = match[0] if match else b""
    at = len(prefixes)
    first, table = code[at], 0
    if first in _VECTOR:
        table = 1 if first == 0xC5 else code[at + 1] & 7
        at += _VECTOR[first]
    elif first == 0x0F:
        table = {0x38: 2, 0x3A: 3}.get(code[at + 1], 1)
        at += 1 + (table > 1)
    byte, at = code[at], at + 1
    form = (_ONE_BYTE, _TWO_BYTES)[table][byte] if table < 2 else "b" if table == 3 else "m"
    is_wide = bool(prefixes) and prefixes[-1] & 0xF8 == 0x48
    if form == "?" and byte in (0xF6, 0xF7):
        # Of this group only `test` has an immediate.
        form = "m" if code[at] & 0x30 else "bZ"[byte & 1]
    elif form == "?":
        form = "8" if is_wide else "z"
    elif first in _VECTOR and form in "0123456789" and byte != 0x77:
        form = "m"
    size = _modrm_size(code, at) if form in "mbZ" else 0
    if form in "zZ":
        size += 2 if 0x66 in prefixes and not is_wide else 4
    elif form != "m":
        size += 1 if form == "b" else int(form)
    return table << 8 | byte, at, at + size


def instruction(code: bytes, address: int) -> Instruction:
    """The one that `code` starts with."""
    code = code.ljust(2 * cpu.LONGEST_INSTRUCTION, b"\0")
    opcode, operands, size = _decode(code)
    end = address + size
    successors: tuple[int, ...] | None = () if opcode in _ENDS else (end,)
    if opcode in _JUMPS or opcode in _CONDITIONAL:
        goal = end + int.from_bytes(code[operands:size], "little", signed=True)
        successors = (goal,) if opcode in _JUMPS else (end, goal)
    elif opcode == 0xFF and code[operands] >> 3 & 7 in (4, 5):
        successors = None
    return Instruction(address, size, successors, opcode in _NOPS)


def instructions(code: bytes, start: int) -> Iterator[Instruction]:
    at = 0
    while at < len(code):
        yield (found := instruction(code[at : at + cpu.LONGEST_INSTRUCTION], start + at))
        at += found.size
