"""Where control goes from each instruction of a function. Only jumps are decoded."""

from collections.abc import Iterator

from dap_proxy.arch.records import Instruction

_NOP = 0xD503201F


def signed(word: int, low: int, bits: int) -> int:
    """A field of an instruction."""
    field = word >> low & (1 << bits) - 1
    return field - (field >> bits - 1 << bits)


def conditional_bits(word: int) -> int:
    """The width of a conditional branch's distance, which starts at bit 5. 0 for any other instruction."""
    if word >> 24 == 0x54 or word & 0x7E000000 == 0x34000000:  # b.cond, cbz and cbnz
        return 19
    return 14 if word & 0x7E000000 == 0x36000000 else 0  # tbz and tbnz


def is_return(word: int) -> bool:
    return word & 0xFFFFF000 == 0xD65F0000


def is_call(word: int) -> bool:
    """bl, and blr with and without authentication."""
    return word >> 26 == 0x25 or word & 0xFEFFF000 == 0xD63F0000


def instruction(code: bytes, address: int) -> Instruction:
    """The one that `code` starts with."""
    word, end = int.from_bytes(code[:4], "little"), address + 4
    successors: tuple[int, ...] | None = (end,)
    if word >> 26 == 0x05:  # b
        successors = (address + 4 * signed(word, 0, 26),)
    elif bits := conditional_bits(word):
        successors = (end, address + 4 * signed(word, 5, bits))
    elif word & 0xFEFFF000 == 0xD61F0000:  # br
        successors = None
    elif is_return(word) or word & 0xFFE0001F == 0xD4200000 or word < 1 << 16:  # brk and udf
        successors = ()
    return Instruction(address, 4, successors, word == _NOP)


def instructions(code: bytes, start: int) -> Iterator[Instruction]:
    return (instruction(code[at : at + 4], start + at) for at in range(0, len(code), 4))
