"""The questions about one value that each debugger answers in its own way."""

from __future__ import annotations

import abc
import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Failure(Exception):
    """Its text is for the user."""


class Shape(enum.Enum):
    INTEGER = enum.auto()
    BOOL = enum.auto()
    ENUM = enum.auto()
    FLOAT = enum.auto()
    POINTER = enum.auto()
    ARRAY = enum.auto()
    STRUCT = enum.auto()
    OTHER = enum.auto()


NUMBERS = (Shape.INTEGER, Shape.BOOL, Shape.ENUM, Shape.FLOAT)


class Form(enum.Enum):
    """The values are those of `native.records.Value.form`."""

    SEQUENCE = "sequence"
    SET = "set"
    MAP = "map"
    OPTIONAL = "optional"
    SMART_POINTER = "smart pointer"
    # Named children, such as those of a tuple or of a user's printer.
    PARTS = "parts"


class Contents(NamedTuple):
    """What an array, a container or a wrapper holds."""

    form: Form
    # Gives the items from a position on, each with its key (a Datum), its name, or None to be numbered.
    items: Callable[[int], Iterator[tuple[Any, Datum]]]
    # None if the items do not page by index.
    length: int | None = None
    # Whether the items are equally far apart in memory.
    is_strided: bool = False
    # Whether `[index]` in an expression gives an item.
    is_indexable: bool = False
    # Follows the line, as the use count of a shared pointer does. For an optional, the line if it is empty.
    remark: str = ""


class Field(NamedTuple):
    # Empty for an anonymous struct or union.
    name: str
    value: Datum
    is_base: bool = False


class Datum(abc.ABC):
    """Any method may raise, for memory that cannot be read and for a value that is optimized out."""

    shape: Shape
    size: int
    # The name of its type without typedefs and qualifiers.
    tag: str

    @property
    @abc.abstractmethod
    def type_name(self) -> str:
        """As it was declared."""

    @property
    @abc.abstractmethod
    def address(self) -> int | None: ...

    def referent(self) -> Datum:
        """What a reference refers to. Any other value is its own."""
        return self

    def most_derived(self) -> Datum:
        """The referent, as its dynamic type if it is reached through a pointer or a reference."""
        return self

    def check(self) -> None:  # noqa: B027
        """Raises Failure if there is no value to show."""

    def layout(self) -> list[str]:
        """As `native.records.Value.layout`."""
        return []

    def summary(self) -> str:
        """What a printer says of it, or the debugger of an enumerator or of a type that has no `Shape`."""
        return ""

    def contents(self) -> Contents | None:
        """The items of an array, or those that a printer of the debugger's or the user's finds."""
        return None

    def fields(self) -> Iterator[Field]:
        """The direct bases and the members of a struct."""
        return iter(())

    def number(self) -> int | float:
        raise Failure(f"A value of type {self.type_name} is not a number.")

    def is_signed(self) -> bool:
        return True

    def element(self, index: int) -> Datum | None:
        """What is there, counted from where a pointer points. None if it points to void or to code."""
        return None

    def pointer_to_argument(self, address: int) -> Datum:
        """A pointer to the type that is the first argument of this value's template."""
        raise Failure(f"{self.type_name} is not a template.")

    def moved(self, address: int) -> Datum:
        """The value of the same type at another address."""
        return self

    def with_bytes(self, content: bytes) -> Datum:
        """A value of the same type that is not in memory."""
        return self

    def declares_destructor(self) -> bool:
        return False

    def declares_copying(self) -> bool:
        """Whether it has a copy or a move constructor."""
        return False

    def unplaced_bytes(self) -> bytes:
        """Those of a value that is not in memory, or none if the debugger does not tell."""
        return b""

    @abc.abstractmethod
    def read_some(self, address: int, size: int) -> bytes:
        """The program's memory. Empty if it cannot be read."""

    def read(self, address: int, size: int) -> bytes:
        content = self.read_some(address, size) if size else b""
        if len(content) < size:
            raise Failure(f"Cannot access memory at address {address:#x}")
        return content

    def store(self, source: Datum) -> Datum:
        """Assigns, converting between numbers as C does, and gives the new value."""
        raise Failure("That value cannot be set.")

    def alias(self) -> str | None:
        """An expression for this very object, which holds until the program resumes."""
        return None

    def pinned(self) -> Datum:
        """The same value, in a form that outlives its frame."""
        return self


class Note(Datum):
    """A text in the place of a value: an error, or a child that a printer has made up."""

    shape, size, tag = Shape.OTHER, 0, ""

    def __init__(self, text: str) -> None:
        self._text = text

    @property
    def type_name(self) -> str:
        return ""

    @property
    def address(self) -> int | None:
        return None

    def summary(self) -> str:
        return self._text

    def read_some(self, address: int, size: int) -> bytes:
        return b""


class Slice(Datum):
    """A pointer with a count, as an array."""

    shape, tag = Shape.ARRAY, ""

    def __init__(self, pointer: Datum, length: int) -> None:
        first = pointer.element(0)
        if first is None or not first.size:
            raise Failure(f"A count needs a pointer to a complete type, and this is {pointer.type_name}.")
        self._pointer, self._first, self._length = pointer, first, length
        self.size = first.size * length

    @property
    def type_name(self) -> str:
        return f"{self._first.type_name} [{self._length}]"

    @property
    def address(self) -> int:
        return (
            int(self._pointer.number()) if self._pointer.shape is Shape.POINTER else self._first.address or 0
        )

    def contents(self) -> Contents:
        def items(start: int) -> Iterator[tuple[None, Datum]]:
            for index in range(start, self._length):
                yield None, self._pointer.element(index) or self._first

        return Contents(Form.SEQUENCE, items, self._length, is_strided=True, is_indexable=True)

    def read_some(self, address: int, size: int) -> bytes:
        return self._pointer.read_some(address, size)

    def pinned(self) -> Datum:
        return Slice(self._pointer.pinned(), self._length)
