"""Trapping on invalid floating-point operations, which on x86-64 is one bit of each thread's MXCSR."""

import re

from dap_proxy.arch.assembler import (
    LOCALS,
    Expression,
    Local,
    function,
    local_variables,
    returns,
    when,
)
from dap_proxy.arch.x86_64.encoding import STOP_TRAPPING

CAN_TRAP = True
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
# The opcodes of sqrt, add, mul, sub and div after SSE's, AVX's and AVX-512's prefixes, and the fused ones.
_ARITHMETIC = re.compile(
    rb"(\x0f|\xc5.|\xc4..|\x62...)[\x51\x58\x59\x5c\x5e]|(\xc4.|\x62..).[\x96-\xbf]", re.DOTALL
)
# The `si_code` of the trap, and where a `ucontext_t` points to the saved vector state.
_INVALID_OPERATION, _CONTEXT_FLOATS = 7, 224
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
    return function(0, Expression(STOP_TRAPPING))


def has_arithmetic(code: bytes) -> bool:
    """Whether some bytes look like it. They are not decoded, so other code may match by chance."""
    return bool(_ARITHMETIC.search(code))


def rescuing_handler(previous: int, sigaction: Expression, raise_signal: Expression) -> bytes:
    """For SIGFPE. It lets a thread that traps go on, and leaves other causes to the `previous` action."""
    number, details, context = local_variables(3)
    code, status = details.at(8, size=4), context.at(_CONTEXT_FLOATS).at(24, size=4)
    return function(
        3,
        when(code.equals(_INVALID_OPERATION), status.set(status | _INVALID_MASK), returns(0)),
        sigaction(number, previous, 0),
        # A fault happens again by itself. A signal that was sent has a code of 0 or less.
        when(code.equals(0) | code >> 31, raise_signal(number)),
    )


def cause(instruction: str) -> str | None:
    """Why an instruction that has trapped makes a NaN. None for a comparison or a conversion."""
    mnemonic = instruction.split()[0]
    return next((text for pattern, text in _CAUSES.items() if re.fullmatch(pattern, mnemonic)), None)
