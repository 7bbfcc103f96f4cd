"""DWARF location expressions, from a debugger's listing of them to `words`.

Neither debugger hands out their bytes, but both print the operations by their standard names.
"""

from __future__ import annotations

import re

from dap_proxy.arch import cpu

from . import words
from .syntax import TooHard
from .words import Word

_OPERATION = re.compile(r"DW_OP_([a-z_]+)(?:(\d+)[us]?)?\b([^\n,]*)")
_OPERAND = re.compile(r"[-+]?(?<!\w)(?:0x[\da-f]+|\d+)\b")
_BINARY = {"plus": "+", "minus": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "shl": "<<"}
_SIGNED = {"shr": (">>", False), "shra": (">>", True), "div": ("/", True)}


def frame_offset(listing: str) -> int | None:
    """The distance from the frame base, for a variable that simply lies there."""
    operations = _operations(listing)
    return operations[0][2] if [name for name, _, _ in operations] == ["fbreg"] else None


def _operations(listing: str) -> list[tuple[str, int, int]]:
    """Each one's name, the number in its name, and its operand."""
    found = []
    for name, number, rest in _OPERATION.findall(listing):
        operand = _OPERAND.search(rest)
        found.append((name, int(number or 0), int(operand[0], 0) if operand else 0))
    return found


def _register(number: int) -> Word:
    if number >= len(cpu.REGISTERS) - 1 and number not in cpu.VECTOR_REGISTERS:
        raise TooHard
    return "register", number


def read(listing: str, frame_base: Word | None) -> tuple[Word, bool]:
    """What the expression gives, and whether that is the variable's address rather than its value."""
    stack: list[Word] = []
    operations = _operations(listing)
    if len(operations) != listing.count("DW_OP_") or "piece" in listing:
        raise TooHard
    try:
        for at, (name, number, operand) in enumerate(operations, 1):
            if name in ("reg", "stack_value") and at == len(operations):
                return _register(number) if name == "reg" else stack.pop(), False
            if name in ("lit", "const", "constu", "consts"):
                stack.append(words.constant(number if name == "lit" else operand))
            elif name == "breg":
                stack.append(words.plus(_register(number), operand))
            elif name == "fbreg" and frame_base:
                stack.append(words.plus(frame_base, operand))
            elif name == "plus_uconst":
                stack.append(words.plus(stack.pop(), operand))
            elif name in ("deref", "deref_size") and operand in (0, 1, 2, 4, 8):
                stack.append(("load", operand or 8, stack.pop()))
            elif name in ("neg", "not"):
                stack.append(words.integer("-", words.constant(-(name == "not")), stack.pop()))
            elif name in _BINARY or name in _SIGNED:
                sign, is_signed = _SIGNED.get(name) or (_BINARY[name], True)
                right = stack.pop()
                stack.append(words.integer(sign, stack.pop(), right, is_signed))
            else:
                raise TooHard
        return stack.pop(), True
    except IndexError:
        raise TooHard from None
