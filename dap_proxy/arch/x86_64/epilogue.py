"""The frame of code that has no unwind table, from what it does to the stack on its way to a return."""

import re
from collections.abc import Callable, Iterator

from dap_proxy.arch.records import FrameLayout
from dap_proxy.arch.x86_64 import cpu
from dap_proxy.arch.x86_64.flow import instruction

_MOST_INSTRUCTIONS = 4000
_BY_ENCODING = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{n}" for n in range(8, 16)))
_RETURN = re.compile(rb"\xf3?\xc3")
_POP = re.compile(rb"(\x41?)([\x58-\x5f])")
_PUSH = re.compile(rb"\x41?(?:[\x50-\x57]|\xff[\x30-\x37\x70-\x77\xb0-\xb7])|[\x68\x6a]")
# `add` or `sub` of a constant to the stack pointer.
_ADJUSTMENT = re.compile(rb"\x48[\x81\x83]([\xc4\xec])(.+)", re.DOTALL)
# `leave`, and `mov`, `lea`, `and`, `add` and `sub` into the stack pointer. Such code keeps a frame pointer.
_OTHER_CHANGE = re.compile(
    rb"\xc9|[\x48\x4c][\x01\x29\x81\x83\x89][\xc4\xcc\xd4\xdc\xe4\xec\xf4\xfc]"
    rb"|[\x48\x49][\x8b\x8d][\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7]"
)


def returns(read: Callable[[int, int], bytes], pc: int) -> Iterator[FrameLayout]:
    """One for each return that `pc` leads to. A path past a call that never returns gives a wrong answer."""
    # Each path has its stack pointer and the highest so far, below which the path itself has pushed.
    paths: list[tuple[int, int, int, dict[str, int]]] = [(pc, 0, 0, {})]
    seen: set[int] = set()
    while paths and len(seen) < _MOST_INSTRUCTIONS:
        address, sp, highest, saved = paths.pop()
        if address in seen or not (code := read(address, cpu.LONGEST_INSTRUCTION)):
            continue
        seen.add(address)
        decoded = instruction(code, address)
        code = code[: decoded.size]
        if _RETURN.fullmatch(code) and sp == highest:
            yield FrameLayout(sp + 8, {**saved, cpu.PC: sp})
        elif pop := _POP.fullmatch(code):
            name = _BY_ENCODING[pop[2][0] % 8 + 8 * bool(pop[1])]
            saved, sp = {**saved, name: sp} if sp == highest else saved, sp + 8
        elif _PUSH.match(code):
            sp -= 8
        elif change := _ADJUSTMENT.fullmatch(code):
            sp += int.from_bytes(change[2], "little", signed=True) * (1 if change[1] == b"\xc4" else -1)
        elif _OTHER_CHANGE.match(code):
            continue
        paths += [(goal, sp, max(sp, highest), saved) for goal in decoded.successors or ()]
