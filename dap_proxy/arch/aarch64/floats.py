"""Floating-point code. Traps on it are optional in the architecture, and servers' processors have none."""

import struct

CAN_TRAP = False
# Masks and values: with two operands, fused, and SVE's.
_ARITHMETIC = (
    *((0xFF20CC00, 0x1E200800), (0xFF000000, 0x1F000000), (0x9F20C400, 0x0E20C400)),
    (0xFF000000, 0x65000000),
)


def has_arithmetic(code: bytes) -> bool:
    words = struct.unpack_from(f"<{len(code) // 4}I", code)
    return any(word & mask == value for word in words for mask, value in _ARITHMETIC)
