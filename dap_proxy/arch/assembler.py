"""A tiny compiler from C-like expressions to position-independent machine code.

The proxy runs C calls in the program with it, and builds the agent's native functions. Every value is a
64-bit word. The code of an `Expression` leaves its value in one register, and keeps the stack aligned.
"""

import struct
from collections.abc import Iterable, Sequence

from dap_proxy.arch import encoding

LOCALS = encoding.LOCALS
# What `call_stub` needs above its stack pointer for the vector registers, and how far below that pointer its
# local variables start.
STUB_FRAME, LOCALS_BELOW = 16 << 10, 16 + 8 * LOCALS


class Expression:
    """Also a statement, whose value is dropped."""

    def __init__(self, code: bytes, is_simple: bool = False) -> None:
        """Simple code changes no register but that of the value."""
        self.code = code
        self.is_simple = is_simple

    def combined(self, other: "Operand", operation: bytes) -> "Expression":
        """The operation finds the other value in the register of the second operand."""
        if isinstance(other, int):
            return Expression(self.code + encoding.second_number(other) + operation)
        if self.is_simple:
            return Expression(value(other).code + encoding.TO_SECOND + self.code + operation)
        return Expression(_pushed([other]) + self.code + encoding.POP_SECOND + operation)

    def __add__(self, other: "Operand") -> "Expression":
        if isinstance(other, int) and abs(other) < encoding.SMALL:
            return Expression(self.code + encoding.add_small(other), self.is_simple)
        return self.combined(other, encoding.OPERATIONS["+"])

    def __sub__(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["-"])

    def __and__(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["&"])

    def __or__(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["|"])

    def __xor__(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["^"])

    def __lshift__(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["<<"])

    def __rshift__(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS[">>"])

    def equals(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["=="])

    def differs(self, other: "Operand") -> "Expression":
        return self.combined(other, encoding.OPERATIONS["!="])

    def below(self, other: "Operand") -> "Expression":
        """Compares without sign."""
        return self.combined(other, encoding.OPERATIONS["<"])

    def as_int(self) -> "Expression":
        """A C `int`, whose register's upper half is undefined."""
        return Expression(self.code + encoding.LOW_HALF)

    def at(self, offset: int = 0, size: int = 8) -> "Variable":
        """The memory that this pointer, plus the offset, points to."""
        return Variable(self + offset if offset else self, size)

    def __call__(self, *arguments: "Operand") -> "Expression":
        return Expression(_pushed(arguments) + self.code + encoding.call(len(arguments)))


# Bytes stand for the address of a copy that ends in a NUL.
Operand = Expression | int | bytes


class Variable(Expression):
    def __init__(self, address: Expression, size: int = 8) -> None:
        super().__init__(address.code + encoding.LOAD[size], address.is_simple)
        self.address = address
        self._size = size

    def set(self, new: Operand) -> Expression:
        return value(new).combined(self.address, encoding.STORE[self._size])


class Local(Variable):
    def __init__(self, number: int) -> None:
        self.number = number
        self._offset = 8 * (number - LOCALS)
        super().__init__(Expression(encoding.local_address(self._offset), is_simple=True))
        self.code = encoding.load_local(self._offset)

    def set(self, new: Operand) -> Expression:
        return Expression(value(new).code + encoding.store_local(self._offset))


def local_variables(count: int) -> list[Local]:
    """They lie one after another in memory. A function's parameters arrive in the first ones."""
    return [Local(number) for number in range(count)]


def value(operand: Operand) -> Expression:
    if isinstance(operand, int):
        return Expression(encoding.number(operand), is_simple=True)
    return Expression(encoding.text(operand + b"\0")) if isinstance(operand, bytes) else operand


def _pushed(operands: Iterable[Operand]) -> bytes:
    return b"".join(value(each).code + encoding.PUSH for each in operands)


def _joined(statements: Iterable[Expression]) -> bytes:
    return b"".join(each.code for each in statements)


def when(condition: Expression, *then: Expression, otherwise: Sequence[Expression] = ()) -> Expression:
    rest = _joined(otherwise)
    body = _joined(then) + (encoding.jump(len(rest)) if rest else b"")
    return Expression(condition.code + encoding.jump_if_zero(len(body)) + body + rest)


def repeat(condition: Expression, *body: Expression) -> Expression:
    """C's `while`."""
    size = len(when(condition, *body, Expression(encoding.jump(0))).code)
    return when(condition, *body, Expression(encoding.jump(-size)))


def preserving_floats(first: Local, statement: Expression) -> Expression:
    """For a call in which functions may be abandoned before they restore registers. It uses eight locals."""
    save, restore = (encoding.preserved_floats(8 * (first.number - LOCALS), it) for it in (True, False))
    return Expression(save + statement.code + restore)


def system_call(number: int, *arguments: Operand) -> Expression:
    """With up to three arguments, for a process that has no C library yet."""
    return Expression(_pushed(arguments) + encoding.system_call(number, len(arguments)))


def duration(milliseconds: int) -> bytes:
    """A `struct timespec`."""
    return struct.pack("<2q", *divmod(milliseconds * 10**6, 10**9))


def returns(result: Operand) -> Expression:
    return Expression(value(result).code + encoding.RETURN)


def function(parameters: int, *body: Expression) -> bytes:
    """A C function. It returns 0 unless the body says otherwise."""
    stores = (encoding.store_argument(at, 8 * (at - LOCALS)) for at in range(parameters))
    return encoding.PROLOGUE + b"".join(stores) + _joined([*body, returns(0)])


def jump_to(address: int, fifth_argument: Operand | None = None) -> bytes:
    """Passes a call on to another function, with its arguments."""
    extra = b"" if fifth_argument is None else value(fifth_argument).code + encoding.TO_FIFTH_ARGUMENT
    return encoding.LANDING_PAD + extra + encoding.jump_to(address)


def call_stub(body: Sequence[Expression], errno_location: int) -> bytes:
    """Code for a borrowed thread that leaves errno and the vector registers as they were, and then traps.

    It needs a stack pointer that is aligned to 64 and has STUB_FRAME bytes above it.
    """
    errno, saved = value(errno_location)().at(size=4), Local(LOCALS - 1)
    return encoding.stub_start() + _joined([saved.set(errno), *body, errno.set(saved)]) + encoding.stub_end()
