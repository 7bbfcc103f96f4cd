"""Object headers, types, and the values that hold no other object.

Everything here raises Unreadable where memory does not hold what it should.
"""

import enum
import struct

import attrs

from dap_proxy.cpython.layout import Layout
from dap_proxy.cpython.reader import Corrupt, Reader, word_at

OB_TYPE = 8
OB_SIZE = 16
BODY = 16
BYTES_DATA = 32
_BYTEARRAY_START = 40
_INT_DIGITS = 24
_STR_STATE = 32
_DIGIT_BITS = 30

_HEAP_TYPE = 1 << 9
_READY = 1 << 12
_TYPE_SUBCLASS = 1 << 31

# Immortal objects have counts near 2**32. A freed block has a pointer there, which is far larger, or zero.
_REFCOUNT_LIMIT = 1 << 33
# From 3.14 the top 16 bits of the count's word are flags, of which only low ones are in use.
_OBJECT_FLAGS = 0xFF << 48
# A free-threaded build counts the references of the owning thread apart from those of all others.
LOCAL_COUNT = 12
_COUNTS, _SHARED_FLAG_BITS = struct.Struct(f"<{LOCAL_COUNT}xIq"), 2
MAX_LENGTH = 1 << 40
_MAX_TYPE_DEPTH = 200
_READ_AHEAD = 256


class Kind(enum.Enum):
    """The built-in type whose struct an object starts with, by its `tp_name`."""

    OTHER = "object"
    NONE = "NoneType"
    ELLIPSIS = "ellipsis"
    NOT_IMPLEMENTED = "NotImplementedType"
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    COMPLEX = "complex"
    STR = "str"
    BYTES = "bytes"
    BYTEARRAY = "bytearray"
    LIST = "list"
    TUPLE = "tuple"
    DICT = "dict"
    FROZENDICT = "frozendict"
    SET = "set"
    FROZENSET = "frozenset"
    TYPE = "type"
    FUNCTION = "function"
    BUILTIN = "builtin_function_or_method"
    MODULE = "module"
    EXCEPTION = "BaseException"
    CELL = "cell"
    CODE = "code"


# Types are known by name, not by symbol: a copy relocation leaves a library's own symbol on a dead copy.
_KINDS = {kind.value: kind for kind in Kind}


@attrs.frozen
class Type:
    address: int
    name: str
    kind: Kind
    base: "Type | None"
    flags: int
    basic_size: int
    item_size: int
    dict_offset: int
    members: int

    @property
    def on_heap(self) -> bool:
        return bool(self.flags & _HEAP_TYPE)

    @property
    def is_subclass(self) -> bool:
        return self.base is not None and self.base.kind is self.kind


class Heap:
    def __init__(self, memory: Reader, layout: Layout) -> None:
        self.memory = memory
        self.layout = layout
        self.shift = layout.shift
        self._count_mask = ~_OBJECT_FLAGS if layout.minor >= 14 else -1
        self._static_types: dict[int, Type] = {}
        self._heap_types: dict[int, Type] = {}

    def refresh(self) -> None:
        """Forget what may have been freed since the last request."""
        self._heap_types.clear()

    def type_of(self, address: int) -> Type:
        """The type of the live object at `address`."""
        return self.type_in(self.memory.read(address, BODY + self.shift), address)

    def type_in(self, data: bytes, address: int) -> Type:
        """The type of the live object whose first bytes, read from `address`, are `data`."""
        self._check_alive(data, address)
        return self.type_at(word_at(data, OB_TYPE + self.shift))

    def _check_alive(self, data: bytes, address: int) -> None:
        if address % 8 or len(data) < BODY + self.shift or not self._has_references(data):
            raise Corrupt(address)

    def _has_references(self, header: bytes) -> bool:
        if not self.shift:
            return 0 < word_at(header, 0) & self._count_mask < _REFCOUNT_LIMIT
        local, shared = _COUNTS.unpack_from(header)
        return bool(local + (shared >> _SHARED_FLAG_BITS) > 0)

    def type_at(self, address: int, depth: int = 0) -> Type:
        known = self._static_types.get(address) or self._heap_types.get(address)
        if known is not None:
            return known
        layout = self.layout
        data = self.memory.read(address, layout.type_dict_offset + 8)
        self._check_alive(data, address)
        flags = word_at(data, layout.type_flags)
        if not flags & _READY or depth > _MAX_TYPE_DEPTH:
            raise Corrupt(address)
        name = self.c_string(word_at(data, layout.type_name))
        kind = None if flags & _HEAP_TYPE else _KINDS.get(name)

        # `type` and its base `object` refer to each other, so the walk ends at `type`.
        metatype = word_at(data, OB_TYPE + self.shift)
        base = None
        if kind is Kind.TYPE:
            if metatype != address or not flags & _TYPE_SUBCLASS:
                raise Corrupt(address)
        else:
            if self.type_at(metatype, depth + 1).kind is not Kind.TYPE:
                raise Corrupt(address)
            if base_address := word_at(data, layout.type_base):
                base = self.type_at(base_address, depth + 1)

        found = Type(
            address=address,
            name=name,
            kind=kind or (base.kind if base else Kind.OTHER),
            base=base,
            flags=flags,
            basic_size=word_at(data, layout.type_basic_size),
            item_size=word_at(data, layout.type_item_size),
            dict_offset=struct.unpack_from("<q", data, layout.type_dict_offset)[0],
            members=word_at(data, layout.type_members),
        )
        (self._heap_types if found.on_heap else self._static_types)[address] = found
        return found

    def c_string(self, address: int) -> str:
        return self.memory.c_string(address, _READ_AHEAD).decode(errors="replace")

    def length(self, address: int) -> int:
        """The count stored at `address`."""
        length = self.memory.integer(address)
        if length > MAX_LENGTH:
            raise Corrupt(address)
        return length

    def _start_of(self, address: int, kind: Kind, size: int) -> bytes:
        """At least `size` bytes of an object of that kind, and usually all of a short one."""
        data = self.memory.read_some(address, _READ_AHEAD)
        if len(data) < size or self.type_in(data, address).kind is not kind:
            raise Corrupt(address)
        if word_at(data, OB_SIZE + self.shift) > MAX_LENGTH:
            raise Corrupt(address)
        return data

    def _part(self, address: int, data: bytes, offset: int, size: int) -> bytes:
        if offset + size <= len(data):
            return data[offset : offset + size]
        return self.memory.read(address + offset, size)

    def string(self, address: int, limit: int = 4096) -> str:
        """The first `limit` characters of a str."""
        layout = self.layout
        data = self._start_of(address, Kind.STR, layout.str_ascii_data)
        # A free-threaded build gives a whole byte to the two bits that come first.
        state = data[_STR_STATE + self.shift + 1] << 2 if self.shift else data[_STR_STATE]
        width, compact, is_ascii = state >> 2 & 7, state & 0x20, state & 0x40
        if width not in (1, 2, 4):
            raise Corrupt(address)
        size = min(word_at(data, OB_SIZE + self.shift), limit) * width
        if compact:
            raw = self._part(
                address, data, layout.str_ascii_data if is_ascii else layout.str_compact_data, size
            )
        else:
            raw = self.memory.read(self.memory.integer(address + layout.str_compact_data), size)
        if width == 1:
            return raw.decode("latin-1")
        # Not UTF-16 or UTF-32: two surrogates in a row remain two characters.
        points = memoryview(raw).cast("H" if width == 2 else "I")
        if max(points, default=0) > 0x10FFFF:
            raise Corrupt(address)
        return "".join(map(chr, points))

    def byte_string(self, address: int, limit: int) -> bytes:
        """The first `limit` bytes of a bytes object."""
        data = self._start_of(address, Kind.BYTES, start := BYTES_DATA + self.shift)
        return self._part(address, data, start, min(word_at(data, OB_SIZE + self.shift), limit))

    def byte_array(self, address: int, limit: int) -> bytes:
        size = min(self.length(address + self.shift + OB_SIZE), limit)
        return self.memory.read(self.memory.integer(address + self.shift + _BYTEARRAY_START), size)

    def doubles(self, address: int, count: int) -> tuple[float, ...]:
        """The value of a float, or the two parts of a complex."""
        return struct.unpack(f"<{count}d", self.memory.read(address + self.shift + BODY, 8 * count))

    def _sign_and_digits(self, address: int) -> tuple[int, int]:
        tag = self.memory.integer(address + self.shift + OB_SIZE, signed=True)
        if self.layout.minor >= 12:
            sign, count = 1 - (tag & 3), tag >> 3
        else:
            sign, count = -1 if tag < 0 else 1, abs(tag)
        if sign < -1 or not 0 <= count <= MAX_LENGTH:
            raise Corrupt(address)
        return sign, count

    def bit_length(self, address: int) -> int:
        _, count = self._sign_and_digits(address)
        if not count:
            return 0
        top = self.memory.integer(address + self.shift + _INT_DIGITS + 4 * (count - 1), 4)
        return (count - 1) * _DIGIT_BITS + top.bit_length()

    def integer(self, address: int, max_bits: int) -> int | None:
        """The value of an int, or None if it has far more bits than `max_bits`."""
        sign, count = self._sign_and_digits(address)
        if (count - 1) * _DIGIT_BITS > max_bits:
            return None
        value = 0
        for digit in reversed(
            struct.unpack(f"<{count}I", self.memory.read(address + self.shift + _INT_DIGITS, 4 * count))
        ):
            if digit >> _DIGIT_BITS:
                raise Corrupt(address)
            value = value << _DIGIT_BITS | digit
        return sign * value
