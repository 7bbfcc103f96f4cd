"""Call frame information: from one frame's registers to its caller's."""

import bisect
import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from attrs import frozen

from dap_proxy.arch import cpu
from dap_proxy.arch.records import FrameLayout
from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import PT_GNU_EH_FRAME, Elf

_CFA = "cfa"
_PC_RELATIVE = 0x10
_POINTER_SIZES = {0: 8, 2: 2, 3: 4, 4: 8, 10: 2, 11: 4, 12: 8}
_BINARY = {0x1A: operator.and_, 0x1C: operator.sub, 0x1E: operator.mul, 0x22: operator.add}
_BINARY |= {0x24: operator.lshift, 0x2A: operator.ge}

Registers = dict[str, int]
ReadWord = Callable[[int], int]


@frozen
class _Rule:
    """A value: a register plus an offset, or an expression; and whether it is the address of the value."""

    base: str | bytes
    offset: int = 0
    is_address: bool = False

    def apply(self, registers: Registers, read: ReadWord) -> int:
        base = self.base
        value = registers[base] + self.offset if isinstance(base, str) else _evaluate(base, registers, read)
        return read(value) if self.is_address else value


@frozen
class UnwindRow:
    cfa: _Rule
    saved: dict[str, _Rule | None]
    is_signal_frame: bool = False

    def caller(self, registers: Registers, read: ReadWord) -> Registers:
        """Raises LookupError where a needed register is unknown. The outermost frame gives no `pc`."""
        cfa = self.cfa.apply(registers, read)
        known = {**registers, _CFA: cfa}
        result = {**registers, cpu.SP: cfa}
        for name, rule in self.saved.items():
            if rule is None:
                result.pop(name, None)
            else:
                result[name] = rule.apply(known, read)
        if cpu.PC in result and not self.is_signal_frame:
            result[cpu.PC] &= cpu.CODE_MASK
        return result


# A caller's link register has been overwritten by its call.
_CLOBBERED: dict[str, _Rule | None] = {cpu.LINK: None} if cpu.LINK else {}


def row_from_layout(layout: FrameLayout, base: str = cpu.SP) -> UnwindRow:
    saved = {name: _Rule(_CFA, at - layout.size, True) for name, at in layout.saved.items()}
    return UnwindRow(_Rule(base, layout.size), {cpu.PC: _Rule(cpu.LINK or ""), **_CLOBBERED, **saved})


FRAME_POINTER = row_from_layout(FrameLayout(16, {cpu.FRAME_POINTER: 0, cpu.PC: 8}), cpu.FRAME_POINTER)
FUNCTION_ENTRY = row_from_layout(FrameLayout(0, {}) if cpu.LINK else FrameLayout(8, {cpu.PC: 0}))
_OUTERMOST = UnwindRow(FUNCTION_ENTRY.cfa, {cpu.PC: None})
_START_BYTES = range(4, 64)
# For the code `cpu.SIGNAL_RETURN`.
SIGNAL_FRAME = UnwindRow(
    _Rule(cpu.SP), {name: _Rule(_CFA, at, True) for name, at in cpu.SIGNAL_REGISTERS.items()}, True
)


def _evaluate(expression: bytes, registers: Registers, read: ReadWord) -> int:
    stack, cursor = [registers.get(_CFA, 0)], Cursor(expression)
    while cursor.at < len(expression):
        code = cursor.fixed(1)
        if 0x70 <= code <= 0x8F or code == 0x92:
            number = cursor.leb() if code == 0x92 else code - 0x70
            stack.append(cpu.dwarf_register(registers, number) + cursor.leb(signed=True))
        elif code in (0x10, 0x11):
            stack.append(cursor.leb(signed=code == 0x11))
        elif 0x30 <= code <= 0x4F:
            stack.append(code - 0x30)
        elif 0x08 <= code <= 0x0F:
            stack.append(cursor.fixed(1 << (code - 8) // 2, signed=bool(code & 1)))
        elif code == 0x06:
            stack.append(read(stack.pop()))
        elif code == 0x13:
            stack.pop()
        elif code == 0x23:
            stack.append(stack.pop() + cursor.leb())
        else:
            right = stack.pop()
            stack.append(int(_BINARY[code](stack.pop(), right)))
    return stack[-1]


@frozen
class _Description:
    """A function's extent, and its instructions with the factors of their operands."""

    span: range
    program: bytes
    code_unit: int
    data_unit: int
    # The number that they give the return address.
    return_column: int
    is_signal_frame: bool


class _Records:
    """The records of `.eh_frame` or of `.debug_frame`, whose formats differ in a few details."""

    def __init__(self, read: Callable[[int, int], bytes], is_eh: bool) -> None:
        """`read` takes an address for `.eh_frame`, and an offset in the section for `.debug_frame`."""
        self._read = read
        self._is_eh = is_eh

    def _record(self, at: int) -> Cursor:
        return Cursor(self._read(at + 4, int.from_bytes(self._read(at, 4), "little")))

    def describe(self, at: int) -> _Description:
        own = self._record(at)
        common = self._record(at + 4 - own.fixed(4) if self._is_eh else own.fixed(4))
        version, augmentation = common.take(5)[4], common.string()
        common.take(2 if version >= 4 else 0)
        factors = common.leb(), common.leb(signed=True), common.leb()
        extra, encoding = Cursor(common.take(common.leb()) if augmentation else b""), 0
        for letter in augmentation[1:].decode():
            if letter in "RLP":
                value = extra.fixed(1)
                encoding = value if letter == "R" else encoding
                extra.take(_POINTER_SIZES[value & 15] if letter == "P" else 0)
        size, is_relative = _POINTER_SIZES[encoding & 15], encoding & 0x70 == _PC_RELATIVE
        start = (own.fixed(size, is_relative) + (at + 8) * is_relative) % 2**64
        span = range(start, start + own.fixed(size))
        own.take(own.leb() if augmentation else 0)
        return _Description(
            span, common.data[common.at :] + own.data[own.at :], *factors, b"S" in augmentation
        )

    def scan(self, at: int) -> Iterator[tuple[int, int]]:
        """Each function's start, and the place of its record. It ends at the first damaged record."""
        with contextlib.suppress(LookupError, ValueError):
            while size := len((record := self._record(at)).data):
                is_common = record.fixed(4) == (0 if self._is_eh else 0xFFFFFFFF)
                # The linker leaves the records of functions that it has dropped at address 0.
                if not is_common and (start := self.describe(at).span.start):
                    yield start, at
                at += 4 + size


@frozen
class _Index:
    """Each function's start, in order, and the place of its record. Both are relative to `base`."""

    records: _Records
    base: int
    starts: Sequence[int]
    places: Sequence[int]


def _scanned(elf: Elf, name: str) -> _Index:
    data, is_eh = elf.data(name), name == ".eh_frame"
    first = elf.sections[name].address if data and is_eh else 0
    records = _Records(lambda at, size: data[at - first : at - first + size], is_eh)
    pairs = sorted(records.scan(first))
    return _Index(records, 0, [start for start, _ in pairs], [place for _, place in pairs])


class UnwindTable:
    """Addresses are the file's own, before relocation."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._functions: dict[int, range | None] = {}
        self._rows: dict[int, UnwindRow | None] = {}

    @cached_property
    def _eh_frame(self) -> _Index:
        """The linker makes a sorted index. A JIT compiler's object file has none."""
        segment = next((s for s in self._elf.segments if s.kind == PT_GNU_EH_FRAME), None)
        data = self._elf.read(segment.offset, segment.file_size) if segment else b""
        if not segment or data[:4] != b"\x01\x1b\x03\x3b":
            return _scanned(self._elf, ".eh_frame")
        table = memoryview(data[12 : 12 + 8 * int.from_bytes(data[8:12], "little")]).cast("i")
        return _Index(_Records(self._elf.read_loaded, True), segment.address, table[::2], table[1::2])

    @cached_property
    def _debug_frame(self) -> _Index:
        return _scanned(self._elf.debug_file, ".debug_frame")

    def _indexes(self) -> Iterator[_Index]:
        yield self._eh_frame
        yield self._debug_frame

    def starts(self, span: range) -> list[int]:
        found = set[int]()
        for index in self._indexes():
            first, last = (
                bisect.bisect_left(index.starts, at - index.base) for at in (span.start, span.stop)
            )
            found.update(index.base + start for start in index.starts[first:last])
        return sorted(found)

    def _describe(self, address: int) -> _Description | None:
        for index in self._indexes():
            if (at := bisect.bisect(index.starts, address - index.base) - 1) >= 0:
                found = index.records.describe(index.base + index.places[at])
                if address in found.span:
                    return found
        return None

    def function(self, address: int) -> range | None:
        if address not in self._functions:
            found = self._describe(address)
            self._functions[address] = found.span if found else None
        return self._functions[address]

    def row(self, address: int) -> UnwindRow | None:
        if address not in self._rows:
            found = self._describe(address)
            # An old C library's `_start` has no record on arm64, and conda's programs are linked with one.
            is_start = self._elf.entry and address - self._elf.entry in _START_BYTES
            self._rows[address] = _run(address, found) if found else _OUTERMOST if is_start else None
        return self._rows[address]


def _run(address: int, function: _Description) -> UnwindRow:
    distance, program, unit = address - function.span.start, Cursor(function.program), function.data_unit
    cfa, remembered = FUNCTION_ENTRY.cfa, []
    saved: dict[int, _Rule | None] = {}
    while program.at < len(program.data) and distance >= 0:
        code = program.fixed(1)
        if code >> 6 == 1:
            distance -= (code & 63) * function.code_unit
        elif code >> 6 == 2:
            saved[code & 63] = _Rule(_CFA, program.leb() * unit, True)
        elif code >> 6 == 3 or code in (0x06, 0x08):
            number = code & 63 if code >> 6 else program.leb()
            saved.pop(number, None)
        elif code in (0x02, 0x03, 0x04):
            distance -= program.fixed(1 << code - 2) * function.code_unit
        elif code in (0x05, 0x11, 0x14, 0x15):
            number = program.leb()
            saved[number] = _Rule(_CFA, program.leb(code in (0x11, 0x15)) * unit, code < 0x14)
        elif code == 0x07:
            saved[program.leb()] = None
        elif code == 0x09:
            number = program.leb()
            saved[number] = _Rule(cpu.REGISTERS[program.leb()])
        elif code == 0x0A:
            remembered.append((cfa, dict(saved)))
        elif code == 0x0B:
            cfa, saved = remembered.pop()
        elif code in (0x0C, 0x12):
            cfa = _Rule(
                cpu.REGISTERS[program.leb()], program.leb() if code == 0x0C else program.leb(True) * unit
            )
        elif code == 0x0D:
            cfa = _Rule(cpu.REGISTERS[program.leb()], cfa.offset)
        elif code in (0x0E, 0x13):
            cfa = _Rule(cfa.base, program.leb() if code == 0x0E else program.leb(True) * unit)
        elif code == 0x0F:
            cfa = _Rule(program.take(program.leb()))
        elif code in (0x10, 0x16):
            number = program.leb()
            saved[number] = _Rule(program.take(program.leb()), 0, code == 0x10)
        elif code == 0x2E:
            program.leb()
    rules = {cpu.REGISTERS[number]: rule for number, rule in saved.items() if number < len(cpu.REGISTERS)}
    column = function.return_column
    at_entry = _Rule(cpu.REGISTERS[column]) if cpu.LINK else FUNCTION_ENTRY.saved[cpu.PC]
    return UnwindRow(
        cfa, {**rules, **_CLOBBERED, cpu.PC: saved.get(column, at_entry)}, function.is_signal_frame
    )
