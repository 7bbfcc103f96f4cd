"""An object's repr, worked out from memory."""

from dap_proxy.cpython import containers
from dap_proxy.cpython.attributes import named
from dap_proxy.cpython.heap import BODY, Heap, Kind, Type
from dap_proxy.process.memory import Unreadable

_MAX_ITEMS = 100
_MAX_DEPTH = 16
_MIN_STRING = 40
_MAX_SCAN = 1 << 16
# Just under the 4,300 decimal digits that Python agrees to print.
_MAX_INT_BITS = 14_200
_NAME_SEARCH = 32

_CONSTANTS = {Kind.NONE: "None", Kind.ELLIPSIS: "Ellipsis", Kind.NOT_IMPLEMENTED: "NotImplemented"}


def invalid(address: int) -> str:
    return f"<invalid object at {address:#x}>"


class Printer:
    """Prints one value in about `room` characters."""

    def __init__(self, heap: Heap, room: int) -> None:
        self._heap = heap
        self._room = room
        self._open: list[int] = []
        self.sound = True
        """False once a NULL or invalid object has been met."""

    def item(self, address: int) -> str:
        """The text of any address, valid or not."""
        try:
            return self.text(address, self._heap.type_of(address))
        except Unreadable:
            self.sound = False
            text = invalid(address) if address else "<NULL>"
            self._room -= len(text)
            return text

    def text(self, address: int, kind: Type) -> str:
        """Raises Unreadable if the object itself, as opposed to one of its items, is invalid."""
        room = self._room
        if kind.kind in containers.CONTAINERS or kind.kind is Kind.EXCEPTION:
            text = self._nested(address, kind)
        elif (value := self._value(address, kind.kind)) is not None:
            text = f"{kind.name}({value})" if kind.is_subclass else value
        else:
            text = self._by_name(address, kind)
        self._room = room - len(text)
        return text

    def _value(self, address: int, kind: Kind) -> str | None:
        heap = self._heap
        limit = max(self._room, _MIN_STRING)
        match kind:
            case Kind.BOOL:
                return repr(bool(heap.bit_length(address)))
            case Kind.INT:
                value = heap.integer(address, _MAX_INT_BITS)
                return f"<int of {heap.bit_length(address)} bits>" if value is None else repr(value)
            case Kind.FLOAT:
                return repr(heap.doubles(address, 1)[0])
            case Kind.COMPLEX:
                real, imaginary = heap.doubles(address, 2)
                return repr(complex(real, imaginary))
            case Kind.STR:
                return _quoted(heap.string(address, limit + 1), limit)
            case Kind.BYTES:
                return _quoted(heap.byte_string(address, limit + 1), limit)
            case Kind.BYTEARRAY:
                return _quoted(bytearray(heap.byte_array(address, limit + 1)), limit)
        return _CONSTANTS.get(kind)

    def _by_name(self, address: int, kind: Type) -> str:
        heap = self._heap
        match kind.kind:
            case Kind.TYPE:
                return f"<class '{self._class_name(heap.type_at(address))}'>"
            case Kind.FUNCTION:
                name = heap.string(heap.memory.integer(address + heap.layout.function_qualname))
                return f"<function {name} at {address:#x}>"
            case Kind.BUILTIN:
                definition = heap.memory.integer(address + heap.shift + BODY)
                return f"<built-in function {heap.c_string(heap.memory.integer(definition))}>"
            case Kind.MODULE:
                return f"<module {self._string_in(address + heap.shift + BODY, '__name__') or '?'!r}>"
        return f"<{kind.name} object at {address:#x}>"

    def _class_name(self, kind: Type) -> str:
        if not kind.on_heap:
            return kind.name
        heap = self._heap
        name = heap.string(heap.memory.integer(kind.address + heap.layout.type_qualname))
        module = self._string_in(kind.address + heap.layout.type_dict, "__module__")
        return kind.name if module in (None, "builtins") else f"{module}.{name}"

    def _string_in(self, dict_pointer: int, name: str) -> str | None:
        heap = self._heap
        try:
            items = containers.namespace_items(heap, heap.memory.integer(dict_pointer), _NAME_SEARCH)
            return heap.string(dict(named(heap, items)).get(name, 0))
        except Unreadable:
            return None

    def _nested(self, address: int, kind: Type) -> str:
        if address in self._open or len(self._open) >= _MAX_DEPTH:
            return f"{kind.name}(...)" if kind.kind in containers.SETS else _enclose(kind, ["..."], None)
        self._open.append(address)
        try:
            if kind.kind is not Kind.EXCEPTION:
                return _enclose(kind, *self._parts(address, kind.kind))
            arguments = self._heap.memory.integer(address + self._heap.layout.exception_args)
            if self._heap.type_of(arguments).kind is not Kind.TUPLE:
                return self._by_name(address, kind)
            return _enclose(kind, *self._parts(arguments, Kind.TUPLE))
        finally:
            self._open.pop()

    def _parts(self, address: int, kind: Kind) -> tuple[list[str], int]:
        """The text of each item that there is room for, and the number of all items."""
        heap = self._heap
        length = containers.length(heap, address, kind)
        rows: list[tuple[int, ...]]
        if kind in containers.MAPPINGS:
            rows = [*containers.dict_items(heap, address, 0, _MAX_ITEMS, _MAX_SCAN)]
        elif kind in containers.SETS:
            rows = [(item,) for item in containers.set_items(heap, address, 0, _MAX_ITEMS, _MAX_SCAN)]
        else:
            rows = [(item,) for item in containers.sequence_items(heap, address, kind, 0, _MAX_ITEMS)]
        parts = []
        for row in rows:
            if self._room <= 0:
                break
            parts.append(": ".join(map(self.item, row)))
            self._room -= 2 * len(row)
        if len(parts) < length:
            parts.append("...")
        return parts, length


def _quoted(value: str | bytes | bytearray, limit: int) -> str:
    return repr(value) if len(value) <= limit else f"{value[:limit]!r}..."


def _enclose(kind: Type, parts: list[str], length: int | None) -> str:
    inside = ", ".join(parts)
    match kind.kind:
        case Kind.EXCEPTION:
            return f"{kind.name}({inside})"
        case Kind.LIST:
            text = f"[{inside}]"
        case Kind.TUPLE:
            text = f"({inside},)" if length == 1 and parts != ["..."] else f"({inside})"
        case Kind.SET | Kind.FROZENSET | Kind.FROZENDICT if not parts:
            return f"{kind.name}()"
        case _:
            text = f"{{{inside}}}"
    is_literal = not kind.is_subclass and kind.kind not in (Kind.FROZENSET, Kind.FROZENDICT)
    return text if is_literal else f"{kind.name}({text})"
