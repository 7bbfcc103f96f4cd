"""The machine code that tests a breakpoint's condition inside the program. `arch.filters` lays it out."""

from dap_proxy.arch import filters
from dap_proxy.arch.aarch64 import cpu, encoding
from dap_proxy.arch.aarch64.detour import jump
from dap_proxy.arch.aarch64.encoding import FRAME, SP, VALUE, add, comparison, operation, set_if, words
from dap_proxy.arch.filters import Immovable, Position, Read

# The frame has a word for each register by its DWARF number, then NZCV, FPCR and FPSR, then two vectors.
_FLAGS, _MODE, _STATUS = range(cpu.VECTOR_REGISTERS.stop, cpu.VECTOR_REGISTERS.stop + 3)
_VECTORS = 8 * (_STATUS + 2)
_FRAME = _VECTORS + 2 * 256
_CLOBBERED = (VALUE, encoding.SECOND, 11, encoding.SCRATCH, FRAME)
# `mrs x9` of each. Without bit 21 it is `msr`.
_SPECIAL = {_FLAGS: 0xD53B4209, _MODE: 0xD53B4409, _STATUS: 0xD53B4429}

# A division by zero would give 0. This faults instead, and so leaves the verdict to the debugger:
# cbnz x10, . + 8; ldr x9, [x10]
_CHECK_DIVISOR = words(0xB500004A, 0xF9400149)
# The condition codes without sign, and with.
_CONDITIONS = {"==": (0, 0), "!=": (1, 1), "<": (3, 11), "<=": (9, 13), ">": (8, 12), ">=": (2, 10)}
# fmov d0, x9; fmov d1, x10, and fmov x9, d0
_TO_VECTORS, _FROM_VECTOR = words(0x9E670120, 0x9E670141), words(0x9E660009)
_FLOAT = {"+": 0x1E612800, "-": 0x1E613800, "*": 0x1E610800, "/": 0x1E611800}
# After fcmp d0, d1. Of these only `!=` holds for a NaN.
_COMPARE, _PREDICATES = words(0x1E612000), {"==": 0, "!=": 1, "<": 4, "<=": 9}
_WIDEN = words(0x1E22C000) + _FROM_VECTOR


def _integer_operations(is_signed: bool) -> dict[str, bytes]:
    divide = 0x9ACA0920 | is_signed << 10
    return {
        **encoding.OPERATIONS,
        **{sign: comparison(codes[is_signed]) for sign, codes in _CONDITIONS.items()},
        "*": operation(0x9B007C00),
        ">>": operation(0x9AC02800 if is_signed else 0x9AC02400),
        "/": _CHECK_DIVISOR + words(divide | VALUE),
        "%": _CHECK_DIVISOR + words(divide | 11, 0x9B0AA569),  # msub x9, x11, x10, x9
    }


def _store(register: int, slot: int) -> bytes:
    return words(0xF9000000 | slot << 10 | SP << 5 | register)


def _load(register: int, slot: int, base: int) -> bytes:
    return words(0xF9400000 | slot << 10 | base << 5 | register)


def _vectors(save: bool) -> bytes:
    """The two that the test uses. Writing one clears the rest of its SVE register."""
    if encoding.has_sve():
        transfers = [(0xE5804000 if save else 0x85804000) | n << 10 | VALUE << 5 | n for n in range(2)]
    else:
        transfers = [0xAD000520 if save else 0xAD400520]  # stp or ldp q0, q1, [x9]
    return add(VALUE, SP, _VECTORS) + words(*transfers)


class FilterCode(filters.Code):
    _NOP = words(0xD503201F)
    _OPERATIONS = filters.Operations(
        # sbfx or ubfx x9, x9, #0, the bits
        fit={
            (size, is_signed): words((0x93400129 if is_signed else 0xD3400129) | 8 * size - 1 << 10)
            for size in (1, 2, 4)
            for is_signed in (False, True)
        },
        integer={(sign, it): code for it in (False, True) for sign, code in _integer_operations(it).items()},
        floating={
            **{sign: _TO_VECTORS + words(code) + _FROM_VECTOR for sign, code in _FLOAT.items()},
            **{sign: _TO_VECTORS + _COMPARE + set_if(code) for sign, code in _PREDICATES.items()},
        },
        convert={
            ("long", "double"): words(0x9E620120) + _FROM_VECTOR,
            ("long", "float"): words(0x9E220120) + _WIDEN,
            ("double", "float"): words(0x9E670120, 0x1E624000) + _WIDEN,
            ("double", "long"): words(0x9E670120, 0x9E780009),
            ("bits", "double"): words(0x1E270120) + _WIDEN,
        },
        register=lambda number: add(VALUE, FRAME, _FRAME) if number == SP else _load(VALUE, number, FRAME),
    )
    _jump = staticmethod(jump)

    @property
    def _special(self) -> list[int]:
        return list(_SPECIAL) if self._body.has_floats else [_FLAGS]

    def _save(self) -> None:
        self._add(add(SP, SP, -_FRAME), Position(self._site, False))
        saving = Position(self._site, False, depth=_FRAME)
        for number in sorted(self._body.registers.union(_CLOBBERED) - {SP}):
            is_vector = number in cpu.VECTOR_REGISTERS
            self._add(
                words(0xFD0003E0 | number << 10 | number % 32) if is_vector else _store(number, number),
                saving,
            )
        rest = b"".join(words(_SPECIAL[slot]) + _store(VALUE, slot) for slot in self._special)
        rest += _vectors(True) * self._body.has_floats + add(FRAME, SP, 0)
        self._add(rest, Position(self._site, False, depth=_FRAME, is_saved=True))

    def _test(self, code: bytes, skips: int) -> range:
        # The program's rounding, traps and sticky flags neither affect the test nor are affected by it.
        code = words(0xD51B441F) * self._body.has_floats + code  # msr fpcr, xzr
        body, running = range(self._end, self._end + len(code)), Position(self._site, False, must_run=True)
        self._add(code + words(0xB5000040 | VALUE), running)  # cbnz past the next jump
        self._add(jump(self._end, self._passing_exit), running)
        if skips:
            if not encoding.has_atomics():
                raise Immovable
            # mov x10, #-1; ldadd x10, x10, [x9]; cmp x10, #0; b.le past the next jump
            self._add(encoding.number(skips) + words(0x9280000A, 0xF82A012A, 0xF100015F, 0x5400004D), running)
            self._add(jump(self._end, self._passing_exit), running)
        self._add(jump(self._end, self.hit_exit), running)
        return body

    def _restore(self, has_passed: bool) -> None:
        code = add(SP, FRAME, 0) + _vectors(False) * self._body.has_floats
        code += b"".join(
            _load(VALUE, slot, SP) + words(_SPECIAL[slot] & ~(1 << 21)) for slot in self._special
        )
        self._add(code, Position(self._site, has_passed, must_run=True))
        code = b"".join(_load(number, number, SP) for number in _CLOBBERED) + add(SP, SP, _FRAME)
        self._add(code, Position(self._site, has_passed, depth=_FRAME, is_saved=True))

    @staticmethod
    def saved_registers(read: Read, frame: int) -> dict[str, int]:
        saved = memoryview(read(frame, 8 * SP)).cast("Q")
        return {cpu.REGISTERS[number]: saved[number] for number in _CLOBBERED}
