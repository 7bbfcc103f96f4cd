"""The machine code that tests a breakpoint's condition inside the program. `arch.filters` lays it out."""

from typing import Any

from iced_x86 import Code, Instruction, MemoryOperand, Register

from dap_proxy.arch import filters
from dap_proxy.arch.assembler import value
from dap_proxy.arch.filters import Position, Read
from dap_proxy.arch.x86_64 import cpu
from dap_proxy.arch.x86_64.detour import encode, jump

# The frame has the flags, then a word for each register by its DWARF number, then the vector state.
_VECTOR_STATE = 8 * (1 + cpu.VECTOR_REGISTERS.stop)
_FRAME = _VECTOR_STATE + 40 + cpu.RED_ZONE
_CLOBBERED = ("rax", "rcx", "rdx", "rbp")
# MXCSR as a new thread has it: rounding to nearest, and no traps.
_DEFAULT_MODE = 0x1F80

# Each operation takes rax and rcx, or xmm0 and xmm1, and leaves its result in rax.
_INTEGER = {"+": "4801c8", "-": "4829c8", "*": "480fafc1", "&": "4821c8", "|": "4809c8", "^": "4831c8"}
_INTEGER |= {"<<": "48d3e0"}
# Without sign, and with. A division by zero faults, and so leaves the verdict to the debugger.
_BY_SIGN = {
    ">>": ("48d3e8", "48d3f8"),
    "/": ("31d2 48f7f1", "4899 48f7f9"),
    "%": ("31d2 48f7f1 4889d0", "4899 48f7f9 4889d0"),
}
# The second bytes of setcc, likewise.
_CONDITIONS = {"==": ("94", "94"), "!=": ("95", "95"), "<": ("92", "9c"), "<=": ("96", "9e")}
_CONDITIONS |= {">": ("97", "9f"), ">=": ("93", "9d")}
_FIT = {(1, False): "0fb6c0", (2, False): "0fb7c0", (4, False): "89c0"}
_FIT |= {(1, True): "480fbec0", (2, True): "480fbfc0", (4, True): "4863c0"}
_TO_VECTORS, _FROM_VECTOR = "66480f6ec0 66480f6ec9", "66480f7ec0"
_FLOAT = {"+": "f20f58c1", "-": "f20f5cc1", "*": "f20f59c1", "/": "f20f5ec1"}
# The predicates of cmpsd. Of these only `!=` holds for a NaN.
_PREDICATES = {"==": "00", "<": "01", "<=": "02", "!=": "04"}
_WIDEN = "f30f5ac0" + _FROM_VECTOR
_CONVERT = {
    ("long", "double"): "f2480f2ac0" + _FROM_VECTOR,
    ("long", "float"): "f3480f2ac0" + _WIDEN,
    ("double", "float"): "66480f6ec0 f20f5ac0" + _WIDEN,
    ("double", "long"): "66480f6ec0 f2480f2cc0",
    ("bits", "double"): "660f6ec0" + _WIDEN,
}


def _slot(name: str | int, base: Any = Register.RSP) -> MemoryOperand:
    return MemoryOperand(base, displ=8 + 8 * (cpu.REGISTERS.index(name) if isinstance(name, str) else name))


def _register(name: str) -> Any:
    return getattr(Register, name.upper())


def _move_stack(distance: int) -> Instruction:
    return Instruction.create_reg_mem(
        Code.LEA_R64_M, Register.RSP, MemoryOperand(Register.RSP, displ=distance)
    )


def _saved_register(number: int) -> bytes:
    if number == cpu.REGISTERS.index(cpu.SP):
        place = MemoryOperand(Register.RBP, displ=_FRAME + 8)
        return encode(Instruction.create_reg_mem(Code.LEA_R64_M, Register.RAX, place))
    return encode(Instruction.create_reg_mem(Code.MOV_R64_RM64, Register.RAX, _slot(number, Register.RBP)))


def _integer_operations(is_signed: bool) -> dict[str, str]:
    return {
        **_INTEGER,
        **{sign: codes[is_signed] for sign, codes in _BY_SIGN.items()},
        **{sign: f"4839c8 0f{codes[is_signed]}c0 0fb6c0" for sign, codes in _CONDITIONS.items()},
    }


def _decoded(table: dict[Any, str]) -> dict[Any, bytes]:
    return {key: bytes.fromhex(code) for key, code in table.items()}


class FilterCode(filters.Code):
    _NOP = b"\x90"
    _OPERATIONS = filters.Operations(
        fit=_decoded(_FIT),
        integer=_decoded(
            {(sign, it): code for it in (False, True) for sign, code in _integer_operations(it).items()}
        ),
        floating=_decoded(
            {sign: _TO_VECTORS + code + _FROM_VECTOR for sign, code in _FLOAT.items()}
            | {sign: f"{_TO_VECTORS} f20fc2c1{it} {_FROM_VECTOR} 83e001" for sign, it in _PREDICATES.items()}
        ),
        convert=_decoded(_CONVERT),
        register=_saved_register,
    )
    _jump = staticmethod(jump)

    def _test(self, code: bytes, skips: int) -> range:
        testing, body = self._in_frame(False), range(self._end, self._end + len(code))
        self._add(code + b"\x48\x85\xc0", testing)  # test rax, rax
        self._branch(Code.JE_REL32_64, self._passing_exit, testing)
        if skips:
            self._add(value(skips).code + b"\xf0\x48\xff\x08", testing)  # lock dec qword [rax]
            self._branch(Code.JNS_REL32_64, self._passing_exit, Position(self._site, False, must_run=True))
        self._branch(Code.JMP_REL32_64, self.hit_exit, testing)
        return body

    def _add(self, code: bytes | Instruction, position: Position) -> None:
        super()._add(code if isinstance(code, bytes) else encode(code, self._end), position)

    def _branch(self, code: Any, target: int, position: Position) -> None:
        self._add(Instruction.create_branch(code, target), position)

    def _in_frame(self, has_passed: bool, base: str = cpu.FRAME_POINTER) -> Position:
        must_run = self._body.has_floats and base == cpu.FRAME_POINTER
        return Position(self._site, has_passed, base, _FRAME + 8, True, must_run)

    def _save(self) -> None:
        self._add(_move_stack(-_FRAME), Position(self._site, False))
        self._add(Instruction.create(Code.PUSHFQ), Position(self._site, False, depth=_FRAME))
        saving = Position(self._site, False, depth=_FRAME + 8)
        for number in sorted(self._body.registers.union(map(cpu.REGISTERS.index, _CLOBBERED))):
            if number in cpu.VECTOR_REGISTERS:
                vector = _register(f"xmm{cpu.VECTOR_REGISTERS.index(number)}")
                self._add(Instruction.create_mem_reg(Code.MOVQ_XMMM64_XMM, _slot(number), vector), saving)
            else:
                general = _register(cpu.REGISTERS[number])
                self._add(Instruction.create_mem_reg(Code.MOV_RM64_R64, _slot(number), general), saving)
        if self._body.has_floats:
            # The program's rounding, traps and sticky flags neither affect the test nor are affected by it.
            first, second, mode, default = (
                MemoryOperand(Register.RSP, displ=_VECTOR_STATE + at) for at in (0, 16, 32, 36)
            )
            self._add(Instruction.create_mem_reg(Code.MOVUPS_XMMM128_XMM, first, Register.XMM0), saving)
            self._add(Instruction.create_mem_reg(Code.MOVUPS_XMMM128_XMM, second, Register.XMM1), saving)
            self._add(Instruction.create_mem(Code.STMXCSR_M32, mode), saving)
            self._add(Instruction.create_mem_u32(Code.MOV_RM32_IMM32, default, _DEFAULT_MODE), saving)
        self._add(Instruction.create_reg_reg(Code.MOV_R64_RM64, Register.RBP, Register.RSP), saving)
        if self._body.has_floats:
            self._add(Instruction.create_mem(Code.LDMXCSR_M32, default), self._in_frame(False))

    def _restore(self, has_passed: bool) -> None:
        position = self._in_frame(has_passed)
        if self._body.has_floats:
            first, second, mode = (
                MemoryOperand(Register.RBP, displ=_VECTOR_STATE + at) for at in (0, 16, 32)
            )
            self._add(Instruction.create_reg_mem(Code.MOVUPS_XMM_XMMM128, Register.XMM0, first), position)
            self._add(Instruction.create_reg_mem(Code.MOVUPS_XMM_XMMM128, Register.XMM1, second), position)
            self._add(Instruction.create_mem(Code.LDMXCSR_M32, mode), position)
        position = Position(self._site, has_passed, cpu.FRAME_POINTER, _FRAME + 8, True)
        self._add(Instruction.create_reg_reg(Code.MOV_R64_RM64, Register.RSP, Register.RBP), position)
        position = self._in_frame(has_passed, cpu.SP)
        for name in _CLOBBERED:
            self._add(Instruction.create_reg_mem(Code.MOV_R64_RM64, _register(name), _slot(name)), position)
        self._add(Instruction.create(Code.POPFQ), position)
        self._add(_move_stack(_FRAME), Position(self._site, has_passed, depth=_FRAME))

    @staticmethod
    def saved_registers(read: Read, frame: int) -> dict[str, int]:
        words = memoryview(read(frame, _VECTOR_STATE)).cast("Q")
        return {cpu.FLAGS: words[0], **{name: words[1 + cpu.REGISTERS.index(name)] for name in _CLOBBERED}}
