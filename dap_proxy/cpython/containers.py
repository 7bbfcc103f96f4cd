"""The items of lists, tuples, sets and dicts, a page at a time.

Everything here raises Unreadable where memory does not hold what it should.
"""

from array import array
from collections.abc import Iterator

import attrs

from dap_proxy.cpython.heap import MAX_LENGTH, OB_SIZE, Heap, Kind
from dap_proxy.cpython.reader import Corrupt, Reader, word_at

SEQUENCES = (Kind.LIST, Kind.TUPLE)
SETS = (Kind.SET, Kind.FROZENSET)
MAPPINGS = (Kind.DICT, Kind.FROZENDICT)
CONTAINERS = SEQUENCES + SETS + MAPPINGS

_LIST_ITEMS = 24
_SET_USED = 24
_SET_DELETED_HASH = (1 << 64) - 1
_MAX_SHARED_KEYS = 1 << 16
_MAX_CHUNK = 1 << 16
# How many slots of a hash table one request may pass over on the way to its page.
MAX_SCAN = 1 << 26
_MAX_NAMES = 100_000


@attrs.frozen
class _Table:
    """A hash table's entries: `count` rows of `width` words."""

    address: int
    count: int
    width: int

    def rows(self, memory: Reader, first: int, count: int) -> "array[int]":
        return array("Q", memory.read(self.address + 8 * self.width * first, 8 * self.width * count))

    def chunks(self, memory: Reader, wanted: int, scan: int) -> Iterator["array[int]"]:
        """The first `scan` rows, in pieces that grow from about the size of a page."""
        position, size, end = 0, min(wanted + 8, _MAX_CHUNK), min(self.count, scan)
        while position < end:
            yield self.rows(memory, position, min(size, end - position))
            position += size
            size = min(2 * size, _MAX_CHUNK)


def length(heap: Heap, address: int, kind: Kind) -> int:
    return heap.length(address + heap.shift + (_SET_USED if kind in SETS else OB_SIZE))


def sequence_items(heap: Heap, address: int, kind: Kind, start: int, count: int) -> list[int]:
    size = length(heap, address, kind)
    if kind is Kind.TUPLE:
        items = address + heap.layout.tuple_items
    else:
        items, allocated = heap.memory.words(address + heap.shift + _LIST_ITEMS, 2)
        if size > allocated:
            raise Corrupt(address)
    return list(heap.memory.words(items + 8 * start, max(0, min(count, size - start))))


def set_items(heap: Heap, address: int, start: int, count: int, scan: int = MAX_SCAN) -> list[int]:
    used, mask, entries = heap.memory.words(address + heap.shift + _SET_USED, 3)
    if mask & (mask + 1) or not used <= mask < MAX_LENGTH:
        raise Corrupt(address)
    count = min(count, used - start)
    if count <= 0:
        return []
    found: list[int] = []
    for rows in _Table(entries, mask + 1, 2).chunks(heap.memory, count, scan):
        keys, hashes = rows[::2], rows[1::2]
        live = len(keys) - keys.count(0) - hashes.count(_SET_DELETED_HASH)
        if start < live:
            found += [k for k, h in zip(keys, hashes, strict=True) if k and h != _SET_DELETED_HASH][start:]
            if len(found) >= count:
                break
        start = max(0, start - live)
    return found[:count]


def _entries(heap: Heap, keys: int) -> _Table:
    """The entries of a PyDictKeysObject. Each row ends with its key and its value."""
    if heap.layout.minor == 10:
        _, size, _, _, count = heap.memory.words(keys, 5)
        index_width = 1 if size <= 0xFF else 2 if size <= 0xFFFF else 4 if size <= 0xFFFFFFFF else 8
        table = _Table(keys + 40 + size * index_width, count, 3)
    else:
        data = heap.memory.read(keys, 32)
        log_size, log_index_bytes, str_keys_only = data[8:11]
        size = 1 << log_size
        table = _Table(keys + 32 + (1 << log_index_bytes), word_at(data, 24), 2 if str_keys_only else 3)
    if not table.count <= size <= MAX_LENGTH:
        raise Corrupt(keys)
    return table


def split_items(heap: Heap, keys: int, values: int) -> list[tuple[int, int]]:
    """The keys and values, in order of insertion, of an instance that shares its keys with its class."""
    memory, minor = heap.memory, heap.layout.minor
    table = _entries(heap, keys)
    if table.count > _MAX_SHARED_KEYS:
        raise Corrupt(keys)
    order: range | bytes
    if minor == 10:
        order = range(table.count)
    elif minor <= 12:
        size = memory.integer(values - 2, 1)
        order = memory.read(values - 2 - size, size)[::-1]
    else:
        capacity, size = memory.read(values, 2)
        values += 8
        order = memory.read(values + 8 * capacity, size)
    extent = max(order, default=-1) + 1
    if extent > table.count:
        raise Corrupt(values)
    names = table.rows(memory, 0, extent)[table.width - 2 :: table.width]
    stored = memory.words(values, extent)
    return [(names[index], stored[index]) for index in order if stored[index]]


def dict_items(
    heap: Heap, address: int, start: int, count: int, scan: int = MAX_SCAN
) -> list[tuple[int, int]]:
    memory, layout = heap.memory, heap.layout
    data = memory.read(address, layout.dict_values + 8)
    used, keys = word_at(data, OB_SIZE + heap.shift), word_at(data, layout.dict_keys)
    if split_values := word_at(data, layout.dict_values):
        return split_items(heap, keys, split_values)[start : start + count]
    table = _entries(heap, keys)
    if used > table.count:
        raise Corrupt(address)
    count = min(count, used - start)
    if count <= 0:
        return []
    width = table.width
    if used == table.count:
        rows = table.rows(memory, start, count)
        return list(zip(rows[width - 2 :: width], rows[width - 1 :: width], strict=True))

    # Deleted entries leave holes, so the page has to be found by counting.
    found: list[tuple[int, int]] = []
    for rows in table.chunks(memory, count, scan):
        values = rows[width - 1 :: width]
        live = len(values) - values.count(0)
        if start < live:
            found += [item for item in zip(rows[width - 2 :: width], values, strict=True) if item[1]][start:]
            if len(found) >= count:
                break
        start = max(0, start - live)
    return found[:count]


def namespace_items(heap: Heap, address: int, count: int = _MAX_NAMES) -> list[tuple[int, int]]:
    """The first items of what should be a dict."""
    if heap.type_of(address).kind not in MAPPINGS:
        raise Corrupt(address)
    return dict_items(heap, address, 0, count, scan=4 * _MAX_NAMES)
