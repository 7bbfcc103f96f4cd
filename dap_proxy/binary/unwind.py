"""Call frame information: from one frame's registers to its caller's."""

import bisect
import operator
from collections.abc import Callable
from functools import cached_property

from attrs import frozen

from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import PT_GNU_EH_FRAME, Elf

# In DWARF's numbering.
REGISTERS = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)), "rip")
_CFA = "cfa"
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
        """Raises LookupError where a needed register is unknown. The outermost frame gives no `rip`."""
        cfa = self.cfa.apply(registers, read)
        known = {**registers, _CFA: cfa}
        result = {**registers, "rsp": cfa}
        for name, rule in self.saved.items():
            if rule is None:
                result.pop(name, None)
            else:
                result[name] = rule.apply(known, read)
        return result


FRAME_POINTER = UnwindRow(_Rule("rbp", 16), {"rip": _Rule(_CFA, -8, True), "rbp": _Rule(_CFA, -16, True)})
FUNCTION_ENTRY = UnwindRow(_Rule("rsp", 8), {"rip": _Rule(_CFA, -8, True)})


def _evaluate(expression: bytes, registers: Registers, read: ReadWord) -> int:
    stack, cursor = [registers.get(_CFA, 0)], Cursor(expression)
    while cursor.at < len(expression):
        code = cursor.fixed(1)
        if 0x70 <= code <= 0x80:
            stack.append(registers[REGISTERS[code - 0x70]] + cursor.leb(signed=True))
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


class UnwindTable:
    """`.eh_frame`, through its sorted index. Addresses are the file's own, before relocation."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._functions: dict[int, range | None] = {}
        self._rows: dict[int, UnwindRow | None] = {}

    @cached_property
    def _index(self) -> tuple[int, memoryview, memoryview]:
        """The index's address, and relative to it each function's start and its description."""
        segment = next((s for s in self._elf.segments if s.kind == PT_GNU_EH_FRAME), None)
        data = self._elf.read(segment.offset, segment.file_size) if segment else b""
        count = int.from_bytes(data[8:12], "little") if data[:4] == b"\x01\x1b\x03\x3b" else 0
        table = memoryview(data[12 : 12 + 8 * count]).cast("i")
        return segment.address if segment else 0, table[::2], table[1::2]

    def starts(self, span: range) -> list[int]:
        base, starts, _ = self._index
        first, last = (bisect.bisect_left(starts, address - base) for address in (span.start, span.stop))
        return [base + start for start in starts[first:last]]

    def _record(self, address: int) -> Cursor:
        size = int.from_bytes(self._elf.read_loaded(address, 4), "little")
        return Cursor(self._elf.read_loaded(address + 4, size))

    def _describe(self, address: int) -> tuple[range, Cursor, int, bool] | None:
        """A function's extent, its instructions, their unit of data, and whether it is a signal frame."""
        base, starts, descriptions = self._index
        index = bisect.bisect(starts, address - base) - 1
        if index < 0:
            return None
        own = self._record(base + descriptions[index])
        common = self._record(base + descriptions[index] + 4 - own.fixed(4))
        common.take(5)
        augmentation = common.string()
        common.leb()
        data_unit = common.leb(signed=True)
        common.leb()
        extra, encoding = Cursor(common.take(common.leb()) if augmentation else b""), 0
        for letter in augmentation[1:].decode():
            if letter in "RLP":
                value = extra.fixed(1)
                encoding = value if letter == "R" else encoding
                extra.take(_POINTER_SIZES[value & 15] if letter == "P" else 0)
        own.take(_POINTER_SIZES[encoding & 15])
        span = range(base + starts[index], base + starts[index] + own.fixed(_POINTER_SIZES[encoding & 15]))
        own.take(own.leb() if augmentation else 0)
        program = Cursor(common.data[common.at :] + own.data[own.at :])
        return (span, program, data_unit, b"S" in augmentation) if address in span else None

    def function(self, address: int) -> range | None:
        if address not in self._functions:
            found = self._describe(address)
            self._functions[address] = found[0] if found else None
        return self._functions[address]

    def row(self, address: int) -> UnwindRow | None:
        if address not in self._rows:
            found = self._describe(address)
            self._rows[address] = _run(address - found[0].start, *found[1:]) if found else None
        return self._rows[address]


def _run(distance: int, program: Cursor, unit: int, is_signal_frame: bool) -> UnwindRow:
    cfa, remembered = _Rule("rsp", 8), []
    saved: dict[int, _Rule | None] = {}
    while program.at < len(program.data) and distance >= 0:
        code = program.fixed(1)
        if code >> 6 == 1:
            distance -= code & 63
        elif code >> 6 == 2:
            saved[code & 63] = _Rule(_CFA, program.leb() * unit, True)
        elif code >> 6 == 3 or code in (0x06, 0x08):
            number = code & 63 if code >> 6 else program.leb()
            saved.pop(number, None)
            saved.setdefault(16, _Rule(_CFA, -8, True))
        elif code in (0x02, 0x03, 0x04):
            distance -= program.fixed(1 << code - 2)
        elif code in (0x05, 0x11, 0x14, 0x15):
            number = program.leb()
            saved[number] = _Rule(_CFA, program.leb(code in (0x11, 0x15)) * unit, code < 0x14)
        elif code == 0x07:
            saved[program.leb()] = None
        elif code == 0x09:
            number = program.leb()
            saved[number] = _Rule(REGISTERS[program.leb()])
        elif code == 0x0A:
            remembered.append((cfa, dict(saved)))
        elif code == 0x0B:
            cfa, saved = remembered.pop()
        elif code in (0x0C, 0x12):
            cfa = _Rule(REGISTERS[program.leb()], program.leb() if code == 0x0C else program.leb(True) * unit)
        elif code == 0x0D:
            cfa = _Rule(REGISTERS[program.leb()], cfa.offset)
        elif code in (0x0E, 0x13):
            cfa = _Rule(cfa.base, program.leb() if code == 0x0E else program.leb(True) * unit)
        elif code == 0x0F:
            cfa = _Rule(program.take(program.leb()))
        elif code in (0x10, 0x16):
            number = program.leb()
            saved[number] = _Rule(program.take(program.leb()), 0, code == 0x10)
        elif code == 0x2E:
            program.leb()
    rules = {REGISTERS[number]: rule for number, rule in saved.items() if number < len(REGISTERS)}
    return UnwindRow(cfa, rules, is_signal_frame)
