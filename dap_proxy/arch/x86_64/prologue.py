"""What a function's machine code tells of its frame, where the frame pointer's value is not known."""

import re

PROLOGUE_BYTES = 96
LONGEST_CALL = 7
# mov %rsp,%rbp, and a later `sub $N,%rsp` or `add $-128,%rsp`.
_ALLOCATION = re.compile(
    rb"\x48\x89\xe5.{0,40}?(?:\x48\x83\xec([\x08-\x78])|\x48\x81\xec(...\x00)|\x48\x83\xc4(\x80))", re.DOTALL
)
# A direct call, or an indirect one with its operand bytes.
_CALL = re.compile(
    rb"(?:\xe8.{4}|\xff(?:[\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x57].|\x54..|[\x15\x90-\x97].{4}|[\x14\x94].{5}))\Z",
    re.DOTALL,
)


def local_bytes(prologue: bytes) -> int | None:
    """How far a function lowers the stack pointer for its variables, after it has saved registers."""
    match = _ALLOCATION.search(prologue)
    return int.from_bytes(match[1] or match[2] or match[3], "little") if match else 0


def ends_in_call(code: bytes) -> bool:
    return bool(_CALL.search(code))
