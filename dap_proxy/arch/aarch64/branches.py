"""Where a call instruction or a linker's stub leads."""

import struct

from dap_proxy.arch.aarch64.encoding import LANDING_PAD
from dap_proxy.arch.aarch64.flow import signed

STUB_BYTES = 12


def call_target(address: int, code: bytes) -> int | None:
    """`code` is what stands at the address."""
    word = int.from_bytes(code[:4], "little")
    return address + 4 * signed(word, 0, 26) if word >> 26 == 0x25 else None


def slot(address: int, code: bytes) -> int | None:
    """The word that holds the destination, in `adrp x16, page; ldr x17, [x16, #offset]`."""
    start = len(LANDING_PAD) * code.startswith(LANDING_PAD)
    page, load = struct.unpack_from("<II", code.ljust(STUB_BYTES, b"\0"), start)
    if page & 0x9F00001F != 0x90000010 or load & 0xFFC003FF != 0xF9400211:
        return None
    pages = signed(page, 5, 19) << 2 | page >> 29 & 3
    return int((address + start >> 12) + pages << 12) + 8 * int(load >> 10 & 0xFFF)
