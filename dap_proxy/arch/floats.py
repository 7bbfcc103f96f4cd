"""Trapping on invalid floating-point operations, which on x86-64 is one bit of each thread's MXCSR."""

import re

from dap_proxy.arch.assembler import LOCALS, STOP_TRAPPING, Expression, Local, function

_INVALID_FLAG, _INVALID_MASK = 1, 1 << 7
# Where `call_stub` has saved MXCSR. It restores the register from there.
_SAVED = Local(0).address.at(8 * LOCALS + 16 + 24, size=4)
_CAUSES = {
    r"v?h?(add|sub|addsub)[sp][sdh]": "infinity minus infinity",
    r"v?mul[sp][sdh]": "zero times infinity",
    r"v?div[sp][sdh]": "zero by zero, or infinity by infinity",
    r"v?sqrt[sp][sdh]": "the square root of a negative number",
    r"vfn?m(add|sub)\w+|v?dpp[sd]": "zero times infinity, or infinity minus infinity",
}
# For call stubs, this leaves the register in the first local variable.
READ_STATUS = Local(0).set(_SAVED)


def set_trapping(traps: bool) -> Expression:
    """For a call stub."""
    return _SAVED.set(_SAVED & ~_INVALID_MASK if traps else _SAVED | _INVALID_MASK)


def is_trapping(status: int) -> bool:
    return not status & _INVALID_MASK


def has_trapped(status: int) -> bool:
    return is_trapping(status) and bool(status & _INVALID_FLAG)


def can_trap(instruction: str) -> bool:
    """Takes an instruction as a debugger prints it. A conversion from memory names no vector register."""
    return bool(re.search(r"[xyz]mm\d|^v?cvt", instruction))


def stop_trapping_function() -> bytes:
    return function(0, STOP_TRAPPING)


def cause(instruction: str) -> str | None:
    """Why an instruction that has trapped makes a NaN. None for a comparison or a conversion."""
    mnemonic = instruction.split()[0]
    return next((text for pattern, text in _CAUSES.items() if re.fullmatch(pattern, mnemonic)), None)
