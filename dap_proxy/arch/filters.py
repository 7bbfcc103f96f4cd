"""The machine code that tests a breakpoint's condition inside the program, as far as processors are alike.

It saves what it uses below the red zone, and leaves by one of two exits. One goes on to the instructions that
the jump has displaced. The other does so by way of a `nop` that has a breakpoint.
"""

import abc
import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from attrs import frozen

from dap_proxy.arch.assembler import Expression, jump_to, value, when

_EXIT_BYTES = 256
_MIRRORED = {">": "<", ">=": "<="}

# Gives the bytes at an address, as they were before any breakpoint.
Read = Callable[[int, int], bytes]


class Immovable(Exception):
    """No jump fits there."""


class Displaced(Protocol):
    """The instructions that make room for the jump."""

    @property
    def span(self) -> range: ...

    def moved(self, address: int) -> Iterator[tuple[bytes, int, int]]:
        """Their code for another address, a piece at a time, and the jump back.

        With each piece come the original address that it stands for, and how much has been pushed by then.
        """


@frozen
class Position:
    """How to take a thread that is about to run a piece of the generated code back to the function."""

    # The address in the function that it stands for, and whether the condition has been found false.
    pc: int
    has_passed: bool
    # The program's stack pointer is this far above that register. The default is the stack pointer itself.
    base: str = ""
    depth: int = 0
    # Whether the frame, which then starts at `base`, has the program's flags and registers.
    is_saved: bool = False
    # Whether the vector registers have to be put back first, which only running on can do.
    must_run: bool = False


@frozen
class Operations:
    """A processor's code for each node of `native.inside.words`, by the node's first parts."""

    fit: Mapping[tuple[int, bool], bytes]
    integer: Mapping[tuple[str, bool], bytes]
    floating: Mapping[str, bytes]
    convert: Mapping[tuple[str, str], bytes]
    # From the frame, by DWARF's number.
    register: Callable[[int], bytes]


class _Body:
    """Compiles those nodes."""

    def __init__(self, operations: Operations, undecided: int) -> None:
        self._operations = operations
        self._undecided = Expression(jump_to(undecided))
        self.registers: set[int] = set()
        self.has_floats = False

    def compile(self, word: Sequence[Any]) -> Expression:
        parts = [self.compile(each) if isinstance(each, list | tuple) else each for each in word[1:]]
        if word[0] == "integer" and word[-1][0] == "constant" and word[1] not in ("&&", "||"):
            # It then goes straight into its register, and not by way of the stack.
            parts[-1] = word[-1][1]
        self.has_floats |= word[0] in ("float", "convert")
        return getattr(self, "_" + word[0])(*parts)  # type: ignore[no-any-return]

    _constant = staticmethod(value)

    def _register(self, number: int) -> Expression:
        self.registers.add(number)
        return Expression(self._operations.register(number))

    def _load(self, size: int, address: Expression) -> Expression:
        return address.at(size=size)

    def _fit(self, size: int, is_signed: bool, operand: Expression) -> Expression:
        return Expression(operand.code + self._operations.fit[size, is_signed])

    def _integer(self, sign: str, is_signed: bool, left: Expression, right: Expression) -> Expression:
        if sign in ("&&", "||"):
            return when(left, right) if sign == "&&" else when(left, otherwise=[right])
        return left.combined(right, self._operations.integer[sign, is_signed])

    def _float(self, sign: str, left: Expression, right: Expression) -> Expression:
        if sign in _MIRRORED:
            return self._float(_MIRRORED[sign], right, left)
        return left.combined(right, self._operations.floating[sign])

    def _convert(self, source: str, result: str, operand: Expression) -> Expression:
        return Expression(operand.code + self._operations.convert[source, result])

    def _provided(self, test: Expression, operand: Expression) -> Expression:
        return when(test, operand, otherwise=[self._undecided])


class Code(abc.ABC):
    """The code for one site, laid out from `start`."""

    _OPERATIONS: Operations
    # It is as long as a trap.
    _NOP: bytes

    def __init__(
        self, start: int, detour: Displaced, condition: Sequence[Any], switch: int, skips: int
    ) -> None:
        """Nothing is tested while the trap at `switch` is replaced by 0.

        `skips` is 0, or the address of a count of the hits to pass over, which each hit lowers.
        """
        self.start, self.code = start, b""
        self._site = detour.span.start
        self._addresses: list[int] = []
        self._positions: list[Position] = []
        # The exits come first, at known addresses. The one for a hit is also for what cannot be decided.
        self.hit_exit, self._passing_exit = start, start + _EXIT_BYTES
        self._body = _Body(self._OPERATIONS, self.hit_exit)
        test = when(value(switch).at(size=len(self._NOP)), self._body.compile(condition))

        self._restore(has_passed=False)
        self.trap = self._end
        self._add(self._NOP, Position(self._site, False))
        to_moved = len(self.code)
        self._add(bytes(self._passing_exit - self._end), Position(self._site, False))
        self._restore(has_passed=True)
        # Where each displaced instruction has gone.
        self.moved: dict[int, int] = {}
        for code, original, pushed in detour.moved(self._end):
            self.moved.setdefault(original, self._end)
            self._add(code, Position(original, True, depth=pushed))
        self.displaced = range(self.moved[self._site], self._end)
        link = self._jump(start + to_moved, self.displaced.start)
        self.code = self.code[:to_moved] + link + self.code[to_moved + len(link) :]

        self.entry = self._end
        self._save()
        # From anywhere in this, a thread may be sent to an exit.
        self.body = self._test(test.code, skips)

    @property
    def _end(self) -> int:
        return self.start + len(self.code)

    def _add(self, code: bytes, position: Position) -> None:
        self._addresses.append(self._end)
        self._positions.append(position)
        self.code += code

    def __contains__(self, address: int) -> bool:
        return self.start <= address < self._end

    def position(self, pc: int) -> Position:
        return self._positions[bisect.bisect(self._addresses, pc) - 1]

    @staticmethod
    @abc.abstractmethod
    def _jump(source: int, target: int) -> bytes: ...

    @abc.abstractmethod
    def _save(self) -> None:
        """Adds the code that makes the frame."""

    @abc.abstractmethod
    def _test(self, code: bytes, skips: int) -> range:
        """Adds the test and the choice of an exit, and gives `body`."""

    @abc.abstractmethod
    def _restore(self, has_passed: bool) -> None: ...

    @staticmethod
    @abc.abstractmethod
    def saved_registers(read: Read, frame: int) -> dict[str, int]: ...
