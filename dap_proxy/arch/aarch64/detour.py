"""Makes room for a jump in the middle of a function, by moving the one instruction that it covers."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from dap_proxy.arch.aarch64 import encoding, flow
from dap_proxy.arch.aarch64.encoding import LINK, load_number, words
from dap_proxy.arch.aarch64.flow import signed
from dap_proxy.arch.filters import Immovable, Read

JUMP_BYTES = 4
# Half of what a jump reaches, which leaves the other half for a displaced one.
REACH = 1 << 26
# Masks and values: loads from beside the code, `svc` and `brk`, and the landing pads `bti` and `paciasp`.
_FIXED = (
    *((0x3B000000, 0x18000000), (0xFF000000, 0xD4000000)),
    *((0xFFFFFF3F, 0xD503241F), (0xFFFFFFBF, 0xD503233F)),
)
_BLR, _BR = 0xD63F0000, 0xD61F0000


def jump(source: int, target: int) -> bytes:
    if abs(target - source) >= 2 * REACH:
        raise Immovable
    return encoding.jump(target - source - JUMP_BYTES)


@frozen
class Detour:
    site: int
    word: int

    @classmethod
    def at(cls, site: int, parts: Sequence[range], read: Read) -> "Detour":
        word = int.from_bytes(read(site, JUMP_BYTES), "little")
        is_plain_call = word >> 26 == 0x25 or (word & ~(31 << 5) == _BLR and word >> 5 & 31 != LINK)
        is_odd_call = flow.is_call(word) and not is_plain_call
        if word < 1 << 16 or is_odd_call or any(word & mask == value for mask, value in _FIXED):
            raise Immovable
        return cls(site, word)

    @property
    def span(self) -> range:
        return range(self.site, self.site + JUMP_BYTES)

    def moved(self, address: int) -> Iterator[tuple[bytes, int, int]]:
        site, word, following = self.site, self.word, self.span.stop
        # The callee returns to the function itself, so unwinders and exceptions never meet this code.
        code, goals = load_number(LINK, following) if flow.is_call(word) else b"", [following]
        if word >> 26 & 31 == 5:  # b and bl
            code, goals = code + jump(address + len(code), site + 4 * signed(word, 0, 26)), []
        elif flow.is_call(word):
            code, goals = code + words(_BR | word & 31 << 5), []
        elif bits := flow.conditional_bits(word):
            code = words(word & ~((1 << bits) - 1 << 5) | 2 << 5)
            goals.append(site + 4 * signed(word, 5, bits))
        elif word & 0x1F000000 == 0x10000000:  # adr and adrp
            distance, shift = signed(word, 5, 19) << 2 | word >> 29 & 3, 12 * (word >> 31)
            code = load_number(word & 31, (site >> shift) + distance << shift)
        else:
            code = words(word)
        yield code, site, 0
        for index, goal in enumerate(goals):
            yield jump(address + len(code) + JUMP_BYTES * index, goal), goal, 0
