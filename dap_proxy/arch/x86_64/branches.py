"""Where a call instruction or a linker's stub leads."""

import re

STUB_BYTES = 16
_DIRECT_CALL = re.compile(rb"[\x67\xf2]?\xe8(.{4})", re.DOTALL)
# `call *slot(%rip)`, or `jmp *slot(%rip)` after an optional `endbr64` and `bnd`.
_THROUGH_SLOT = re.compile(rb"(?:\xff\x15|(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25)(.{4})", re.DOTALL)


def _relative(pattern: re.Pattern[bytes], address: int, code: bytes) -> int | None:
    match = pattern.match(code)
    return address + match.end() + int.from_bytes(match[1], "little", signed=True) if match else None


def call_target(address: int, code: bytes) -> int | None:
    """`code` is what stands at the address."""
    return _relative(_DIRECT_CALL, address, code)


def slot(address: int, code: bytes) -> int | None:
    """The word that holds the destination."""
    return _relative(_THROUGH_SLOT, address, code)
