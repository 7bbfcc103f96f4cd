"""A tiny compiler from C-like expressions to position-independent x86-64 code.

The proxy runs C calls in the program with it, and builds the agent's native functions. Every value is a
64-bit word. The code of an `Expression` leaves its value in rax, and keeps the stack aligned for calls.
"""

import functools
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

# A function has this many local variables, below its frame pointer.
LOCALS = 32
# What `call_stub` needs above its stack pointer for the vector registers, and how far below that pointer its
# local variables start.
STUB_FRAME, LOCALS_BELOW = 16 << 10, 16 + 8 * LOCALS
# x87, SSE, AVX, AVX-512 and AMX.
_COMPONENTS = 0x600E7

_PUSH_RAX = bytes.fromhex("50 50")  # Twice, for the alignment.
# The same for rdi, rsi, rdx, rcx, r8 and r9: each is popped twice, and stored at rbp plus an offset.
_POP_ARGUMENT = [bytes.fromhex(each) * 2 for each in ("5f", "5e", "5a", "59", "4158", "4159")]
_STORE_ARGUMENT = [bytes.fromhex(it) for it in ("4889bd", "4889b5", "488995", "48898d", "4c8985", "4c898d")]
# From [rax] into rax, and from rax into [rcx], by size.
_LOAD = {1: "0fb600", 2: "0fb700", 4: "8b00", 8: "488b00"}
_STORE = {1: "8801", 4: "8901", 8: "488901"}


def _int32(value: int) -> bytes:
    return struct.pack("<i", value)


class Expression:
    """Also a statement, whose value is dropped."""

    def __init__(self, code: bytes, is_simple: bool = False) -> None:
        """Simple code changes no register but rax."""
        self.code = code
        self.is_simple = is_simple

    def combined(self, other: "Operand", operation: str) -> "Expression":
        """The operation finds this value in rax, and the other in rcx."""
        if isinstance(other, int):
            both = self.code + b"\x48\xb9" + struct.pack("<Q", other % 2**64)
        elif self.is_simple:
            both = value(other).code + b"\x48\x89\xc1" + self.code  # mov rcx, rax
        else:
            both = value(other).code + _PUSH_RAX + self.code + _POP_ARGUMENT[3]
        return Expression(both + bytes.fromhex(operation))

    def __add__(self, other: "Operand") -> "Expression":
        if isinstance(other, int) and abs(other) < 2**31:
            return Expression(self.code + b"\x48\x05" + _int32(other), self.is_simple)  # add rax, other
        return self.combined(other, "4801c8")

    def __sub__(self, other: "Operand") -> "Expression":
        return self.combined(other, "4829c8")

    def __and__(self, other: "Operand") -> "Expression":
        return self.combined(other, "4821c8")

    def __or__(self, other: "Operand") -> "Expression":
        return self.combined(other, "4809c8")

    def __xor__(self, other: "Operand") -> "Expression":
        return self.combined(other, "4831c8")

    def __lshift__(self, other: "Operand") -> "Expression":
        return self.combined(other, "48d3e0")

    def __rshift__(self, other: "Operand") -> "Expression":
        return self.combined(other, "48d3e8")

    def equals(self, other: "Operand") -> "Expression":
        return self.combined(other, "4839c8 0f94c0 0fb6c0")

    def differs(self, other: "Operand") -> "Expression":
        return self.combined(other, "4839c8 0f95c0 0fb6c0")

    def below(self, other: "Operand") -> "Expression":
        """Compares without sign."""
        return self.combined(other, "4839c8 0f92c0 0fb6c0")

    def as_int(self) -> "Expression":
        """A C `int`, whose register's upper half is undefined."""
        return Expression(self.code + b"\x89\xc0")

    def at(self, offset: int = 0, size: int = 8) -> "Variable":
        """The memory that this pointer, plus the offset, points to."""
        return Variable(self + offset if offset else self, size)

    def __call__(self, *arguments: "Operand") -> "Expression":
        pushes = b"".join(value(each).code + _PUSH_RAX for each in arguments)
        pops = b"".join(reversed(_POP_ARGUMENT[: len(arguments)]))
        # mov r11, rax; ...; xor eax, eax (no vector arguments); call r11
        return Expression(pushes + self.code + b"\x49\x89\xc3" + pops + b"\x31\xc0\x41\xff\xd3")


# Bytes stand for the address of a copy that ends in a NUL.
Operand = Expression | int | bytes


class Variable(Expression):
    def __init__(self, address: Expression, size: int = 8) -> None:
        super().__init__(address.code + bytes.fromhex(_LOAD[size]), address.is_simple)
        self.address = address
        self._size = size

    def set(self, new: Operand) -> Expression:
        return value(new).combined(self.address, _STORE[self._size])


class Local(Variable):
    def __init__(self, number: int) -> None:
        self.number = number
        self._offset = _int32(8 * (number - LOCALS))
        super().__init__(Expression(b"\x48\x8d\x85" + self._offset, is_simple=True))
        self.code = b"\x48\x8b\x85" + self._offset

    def set(self, new: Operand) -> Expression:
        return Expression(value(new).code + b"\x48\x89\x85" + self._offset)


def local_variables(count: int) -> list[Local]:
    """They lie one after another in memory. A function's parameters arrive in the first ones."""
    return [Local(number) for number in range(count)]


def value(operand: Operand) -> Expression:
    if isinstance(operand, int):
        return Expression(b"\x48\xb8" + struct.pack("<Q", operand % 2**64), is_simple=True)
    if isinstance(operand, bytes):
        # lea rax, [rip + 5]; jmp past the text
        return Expression(b"\x48\x8d\x05" + _int32(5) + _jump(len(operand) + 1) + operand + b"\0")
    return operand


def _jump(distance: int) -> bytes:
    return b"\xe9" + _int32(distance)


def _joined(statements: Iterable[Expression]) -> bytes:
    return b"".join(each.code for each in statements)


def when(condition: Expression, *then: Expression, otherwise: Sequence[Expression] = ()) -> Expression:
    rest = _joined(otherwise)
    body = _joined(then) + (_jump(len(rest)) if rest else b"")
    # test rax, rax; jz past the body
    return Expression(condition.code + b"\x48\x85\xc0\x0f\x84" + _int32(len(body)) + body + rest)


def repeat(condition: Expression, *body: Expression) -> Expression:
    """C's `while`."""
    size = len(when(condition, *body, Expression(_jump(0))).code)
    return when(condition, *body, Expression(_jump(-size)))


def system_call(number: int, *arguments: Operand) -> Expression:
    """With up to three arguments, for a process that has no C library yet."""
    pushes = b"".join(value(each).code + _PUSH_RAX for each in arguments)
    pops = b"".join(reversed(_POP_ARGUMENT[: len(arguments)]))
    return Expression(pushes + pops + value(number).code + b"\x0f\x05")


def returns(result: Operand) -> Expression:
    return Expression(value(result).code + b"\xc9\xc3")  # leave; ret


# push rbp; mov rbp, rsp; sub rsp, the locals. Unwinders follow this frame pointer.
_PROLOGUE = b"\x55\x48\x89\xe5\x48\x81\xec" + _int32(8 * LOCALS)


def function(parameters: int, *body: Expression) -> bytes:
    """A C function. It returns 0 unless the body says otherwise."""
    stores = (_STORE_ARGUMENT[at] + _int32(8 * (at - LOCALS)) for at in range(parameters))
    return _PROLOGUE + b"".join(stores) + _joined([*body, returns(0)])


def jump_to(address: int, fifth_argument: Operand | None = None) -> bytes:
    """Passes a call on to another function, with its arguments."""
    extra = b"" if fifth_argument is None else value(fifth_argument).code + b"\x49\x89\xc0"  # mov r8, rax
    return extra + value(address).code + b"\xff\xe0"


@functools.cache
def _has_xsave() -> bool:
    with Path("/proc/cpuinfo").open() as lines:
        return "xsave" in next((line for line in lines if line.startswith("flags")), "").split()


def _vector_state(save: bool) -> bytes:
    """The code saves these registers itself, since some gdbs cannot write them back on a CPU with AMX."""
    operation = (4 if _has_xsave() else 0) + (not save)  # fxsave, fxrstor, ..., xsave, xrstor
    # The area starts 16 bytes above the frame pointer. xrstor wants its header cleared: mov [rbp + n], rdx.
    header = b"".join(b"\x48\x89\x95" + _int32(16 + 512 + at) for at in range(0, 64, 8)) if save else b""
    mask = value(_COMPONENTS).code + b"\x31\xd2"
    return mask + header + b"\x48\x0f\xae" + bytes([0x85 | operation << 3]) + _int32(16)


# Masks the trap on invalid floating-point operations, by way of the last local variable:
# stmxcsr [rbp - 8]; or dword [rbp - 8], 0x80; ldmxcsr [rbp - 8]
STOP_TRAPPING = Expression(bytes.fromhex("0fae5df8 814df880000000 0fae55f8"))


def call_stub(body: Sequence[Expression], errno_location: int) -> bytes:
    """Code for a borrowed thread that leaves errno and the vector registers as they were, and then traps.

    It needs a stack pointer that is aligned to 64 and has STUB_FRAME bytes above it.
    """
    errno, saved = value(errno_location)().at(size=4), Local(LOCALS - 1)
    # A return address and a frame pointer of 0 end the stack for unwinders. Then: cld; fninit.
    start = b"\x31\xed\x55" + _PROLOGUE + _vector_state(True) + b"\xfc\xdb\xe3" + STOP_TRAPPING.code
    middle = _joined([saved.set(errno), *body, errno.set(saved)])
    return start + middle + _vector_state(False) + b"\xcc"
