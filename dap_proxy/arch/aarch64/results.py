"""Where a function has left a result in memory. The caller passes that address in x8, which is not kept."""

import struct
from collections.abc import Callable

from dap_proxy.arch.aarch64 import cpu, flow
from dap_proxy.arch.aarch64.encoding import SP

_POINTER = 8
_PRESERVED = (*range(19, 30), SP)


def _written(word: int) -> set[int]:
    """At least the registers that an instruction changes. Those of a store count too."""
    is_pair = word & 0x3A000000 == 0x28000000
    moves_base = word & 0x3A800000 == 0x28800000 or word & 0x3B200400 == 0x38000400
    return {word & 31, *[word >> 10 & 31] * is_pair, *[word >> 5 & 31] * moves_base}


def _copy(word: int) -> tuple[int, int] | None:
    """The source of a `mov`, `add` or `sub`, and the constant that it adds."""
    if word & 0xBF800000 == 0x91000000:
        amount = (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)
        return word >> 5 & 31, -amount if word >> 30 & 1 else amount
    return (word >> 16 & 31, 0) if word & 0xFFE0FFE0 == 0xAA0003E0 and word >> 16 & 31 != SP else None


def address(registers: dict[str, int], caller: range, read: Callable[[int, int], bytes]) -> int | None:
    """Follows x8 back through the code that leads straight to the call, to a register that is preserved."""
    code, call = read(caller.start, len(caller)), registers[cpu.PC] - 4
    jumps = [it for it in flow.instructions(code, caller.start) if it.successors != (it.address + 4,)]
    joins = {at for it in jumps for at in (it.address + 4, *(it.successors or ()))}
    wanted, offset, written = _POINTER, 0, set[int]()
    for at in range(call - 4, caller.start - 1, -4) if call - caller.start < len(code) else ():
        (word,) = struct.unpack_from("<I", code, at - caller.start)
        copy = _copy(word)
        if at + 4 in joins:
            break
        if flow.is_call(word):
            return None if wanted == _POINTER and _POINTER not in written else 0
        if copy and word & 31 == wanted:
            wanted, offset = copy[0], offset + copy[1]
        elif wanted in _written(word) or (copy and copy[0] == wanted == _POINTER):
            # In the second case x8 is only a temporary.
            break
        written |= _written(word)
        if wanted == SP or (wanted in _PRESERVED and wanted not in written):
            return registers[cpu.REGISTERS[wanted]] + offset
    return 0
