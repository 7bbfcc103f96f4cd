"""The frame of code that has no unwind table, from what it does to the stack on its way to a return."""

from collections.abc import Callable, Iterator

from dap_proxy.arch.aarch64 import cpu, flow
from dap_proxy.arch.aarch64.encoding import FRAME, LINK, SP
from dap_proxy.arch.aarch64.flow import signed
from dap_proxy.arch.records import FrameLayout

_MOST_INSTRUCTIONS = 4000
_SAVED = range(19, 31)
# `br x16` and `br x17`, by which the linker's stubs and tail calls leave.
_TAIL_CALLS = (0xD61F0200, 0xD61F0220)
# Where the value comes from that a register has on a path: a register as it was at the start, a place above
# the stack pointer of then, or nowhere known.
_Origin = str | int | None


def _transfer(word: int) -> tuple[list[int], int, int] | None:
    """For a load or store at the stack pointer: its general registers, its offset, and what it adds."""
    if word >> 5 & 31 != SP:
        return None
    is_vector = word >> 26 & 1
    if word & 0x3A000000 == 0x28000000:  # A pair.
        kind, mode = word >> 30, word >> 23 & 3
        amount = signed(word, 15, 7) * (4 << kind if is_vector else 4 << kind // 2)
        registers = [word & 31, word >> 10 & 31] if kind == 2 and not is_vector else []
    elif word & 0x3B200000 == 0x38000000:  # One, with an offset in bytes.
        mode, amount = word >> 10 & 3, signed(word, 12, 9)
        registers = [word & 31] if word >> 30 == 3 and not is_vector else []
    elif word & 0xFF800000 == 0xF9000000:  # One, with an offset in words.
        mode, amount, registers = 0, 8 * (word >> 10 & 0xFFF), [word & 31]
    else:
        return None
    return registers, 0 if mode == 1 else amount, amount if mode & 1 else 0


def _is_other_change(word: int) -> bool:
    """An `add`, `sub` or `and` into the stack pointer, or an `addvl`. Such code keeps a frame pointer."""
    forms = {0xBF800000: 0x91000000, 0xBFE00000: 0x8B200000, 0xFF800000: 0x92000000, 0xFFA0F800: 0x04205000}
    return word & 31 == SP and any(word & mask == form for mask, form in forms.items())


def returns(read: Callable[[int, int], bytes], pc: int) -> Iterator[FrameLayout]:
    """One for each return that `pc` leads to. A path past a call that never returns gives a wrong answer."""
    start: dict[int, _Origin] = {number: cpu.REGISTERS[number] for number in _SAVED}
    # Each path has its stack pointer, the frame pointer if it has set that, its registers and its stores.
    paths: list[tuple[int, int, int | None, dict[int, _Origin], dict[int, _Origin]]] = [
        (pc, 0, None, start, {})
    ]
    seen: set[int] = set()
    while paths and len(seen) < _MOST_INSTRUCTIONS:
        address, sp, frame, origins, stored = paths.pop()
        if address in seen or len(code := read(address, 4)) < 4:
            continue
        seen.add(address)
        word = int.from_bytes(code, "little")
        to, source = word & 31, word >> 5 & 31
        base = {SP: sp, FRAME: frame}.get(source)
        if flow.is_return(word) or word in _TAIL_CALLS:
            if origins[LINK] is not None and sp >= 0:
                names = {number: cpu.PC if number == LINK else cpu.REGISTERS[number] for number in _SAVED}
                yield FrameLayout(sp, {names[n]: at for n, at in origins.items() if isinstance(at, int)})
        elif flow.is_call(word):
            origins = {**origins, LINK: None}
        elif transfer := _transfer(word):
            places = {sp + transfer[1] + 8 * at: it for at, it in enumerate(transfer[0]) if it in _SAVED}
            if word >> 22 & 1:
                origins = {**origins, **{number: stored.get(at, at) for at, number in places.items()}}
            else:
                stored = {**stored, **{at: origins[number] for at, number in places.items()}}
            sp += transfer[2]
        elif word & 0xBF800000 == 0x91000000 and to in (SP, FRAME) and base is not None:  # add or sub
            result = base + ((word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)) * (-1 if word >> 30 & 1 else 1)
            sp, frame = (result, frame) if to == SP else (sp, result)
        elif _is_other_change(word):
            continue
        paths += [
            (goal, sp, frame, origins, stored) for goal in flow.instruction(code, address).successors or ()
        ]
