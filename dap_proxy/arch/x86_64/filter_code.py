"""The machine code that tests a breakpoint's condition inside the program.

It saves what it uses below the red zone, and leaves by one of two exits. One goes on to the instructions that
the jump has displaced. The other does so by way of a `nop` that has a breakpoint.
"""

import bisect
from collections.abc import Sequence
from typing import Any

from attrs import frozen
from iced_x86 import Code, Instruction, MemoryOperand, Register

from dap_proxy.arch.assembler import Expression, jump_to, value, when
from dap_proxy.arch.x86_64 import cpu
from dap_proxy.arch.x86_64.detour import Detour, Read, encode, jump

# The frame has the flags, then a word for each register by its DWARF number, then the vector state.
_VECTOR_STATE = 8 * (1 + cpu.VECTOR_REGISTERS.stop)
_FRAME = _VECTOR_STATE + 40 + cpu.RED_ZONE
_CLOBBERED = ("rax", "rcx", "rdx", "rbp")
# MXCSR as a new thread has it: rounding to nearest, and no traps.
_DEFAULT_MODE = 0x1F80
_EXIT_BYTES = 256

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
_MIRRORED = {">": "<", ">=": "<="}
_WIDEN = "f30f5ac0" + _FROM_VECTOR
_CONVERT = {
    ("long", "double"): "f2480f2ac0" + _FROM_VECTOR,
    ("long", "float"): "f3480f2ac0" + _WIDEN,
    ("double", "float"): "66480f6ec0 f20f5ac0" + _WIDEN,
    ("double", "long"): "66480f6ec0 f2480f2cc0",
    ("bits", "double"): "660f6ec0" + _WIDEN,
}


@frozen
class Position:
    """How to take a thread that is about to run a piece of the generated code back to the function."""

    # The address in the function that it stands for, and whether the condition has been found false.
    pc: int
    has_passed: bool
    # The program's stack pointer is this far above that register.
    base: str = cpu.SP
    depth: int = 0
    # Whether the frame, which then starts at `base`, has the program's flags and registers.
    is_saved: bool = False
    # Whether the vector registers have to be put back first, which only running on can do.
    must_run: bool = False


def _slot(name: str | int, base: Any = Register.RSP) -> MemoryOperand:
    return MemoryOperand(base, displ=8 + 8 * (cpu.REGISTERS.index(name) if isinstance(name, str) else name))


def _register(name: str) -> Any:
    return getattr(Register, name.upper())


def _move_stack(distance: int) -> Instruction:
    return Instruction.create_reg_mem(
        Code.LEA_R64_M, Register.RSP, MemoryOperand(Register.RSP, displ=distance)
    )


def _then(expression: Expression, code: str) -> Expression:
    return Expression(expression.code + bytes.fromhex(code))


def _combined(left: Expression, right: Expression, code: str) -> Expression:
    return left.combined(right, bytes.fromhex(code))


class _Body:
    """Compiles the nodes of `native.inside.words`."""

    def __init__(self, undecided: int) -> None:
        self._undecided = Expression(jump_to(undecided))
        self.registers = {cpu.REGISTERS.index(name) for name in _CLOBBERED}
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
        if number == cpu.REGISTERS.index(cpu.SP):
            place = MemoryOperand(Register.RBP, displ=_FRAME + 8)
            return Expression(encode(Instruction.create_reg_mem(Code.LEA_R64_M, Register.RAX, place)))
        self.registers.add(number)
        place = _slot(number, Register.RBP)
        return Expression(encode(Instruction.create_reg_mem(Code.MOV_R64_RM64, Register.RAX, place)))

    def _load(self, size: int, address: Expression) -> Expression:
        return address.at(size=size)

    def _fit(self, size: int, is_signed: bool, operand: Expression) -> Expression:
        return _then(operand, _FIT[size, is_signed])

    def _integer(self, sign: str, is_signed: bool, left: Expression, right: Expression) -> Expression:
        if sign in ("&&", "||"):
            return when(left, right) if sign == "&&" else when(left, otherwise=[right])
        if sign in _CONDITIONS:
            return _combined(left, right, f"4839c8 0f{_CONDITIONS[sign][is_signed]}c0 0fb6c0")
        return _combined(left, right, _INTEGER.get(sign) or _BY_SIGN[sign][is_signed])

    def _float(self, sign: str, left: Expression, right: Expression) -> Expression:
        if sign in _MIRRORED:
            return self._float(_MIRRORED[sign], right, left)
        if sign in _PREDICATES:
            return _combined(left, right, f"{_TO_VECTORS} f20fc2c1{_PREDICATES[sign]} {_FROM_VECTOR} 83e001")
        return _combined(left, right, _TO_VECTORS + _FLOAT[sign] + _FROM_VECTOR)

    def _convert(self, source: str, result: str, operand: Expression) -> Expression:
        return _then(operand, _CONVERT[source, result])

    def _provided(self, test: Expression, operand: Expression) -> Expression:
        return when(test, operand, otherwise=[self._undecided])


class FilterCode:
    """The code for one site, laid out from `start`."""

    def __init__(self, start: int, detour: Detour, condition: Sequence[Any], switch: int, skips: int) -> None:
        """Nothing is tested while the byte at `switch` is 0.

        `skips` is 0, or the address of a count of the hits to pass over, which each hit lowers.
        """
        self.start, self.code = start, b""
        self._site = detour.span.start
        self._addresses: list[int] = []
        self._positions: list[Position] = []
        # The exits come first, at known addresses. The one for a hit is also for what cannot be decided.
        self.hit_exit, passing_exit = start, start + _EXIT_BYTES
        self._body = _Body(self.hit_exit)
        test = when(value(switch).at(size=1), self._body.compile(condition))

        self._restore(has_passed=False)
        self.trap = self._end
        self._add(b"\x90", Position(self._site, False))
        to_moved = len(self.code)
        self._add(bytes(passing_exit - self._end), Position(self._site, False))
        self._restore(has_passed=True)
        # Where each displaced instruction has gone.
        self.moved: dict[int, int] = {}
        for code, original, pushed in detour.moved(self._end):
            self.moved.setdefault(original, self._end)
            self._add(code, Position(original, True, depth=pushed))
        self.displaced = range(self.moved[self._site], self._end)
        link = jump(start + to_moved, self.displaced.start)
        self.code = self.code[:to_moved] + link + self.code[to_moved + len(link) :]

        self.entry = self._end
        self._save()
        testing = self._in_frame(False)
        self.body = range(self._end, self._end + len(test.code))
        self._add(test.code + b"\x48\x85\xc0", testing)  # test rax, rax
        self._branch(Code.JE_REL32_64, passing_exit, testing)
        if skips:
            self._add(value(skips).code + b"\xf0\x48\xff\x08", testing)  # lock dec qword [rax]
            self._branch(Code.JNS_REL32_64, passing_exit, Position(self._site, False, must_run=True))
        self._branch(Code.JMP_REL32_64, self.hit_exit, testing)

    @property
    def _end(self) -> int:
        return self.start + len(self.code)

    def _add(self, code: bytes | Instruction, position: Position) -> None:
        self._addresses.append(self._end)
        self._positions.append(position)
        self.code += code if isinstance(code, bytes) else encode(code, self._end)

    def _branch(self, code: Any, target: int, position: Position) -> None:
        self._add(Instruction.create_branch(code, target), position)

    def _in_frame(self, has_passed: bool, base: str = cpu.FRAME_POINTER) -> Position:
        must_run = self._body.has_floats and base == cpu.FRAME_POINTER
        return Position(self._site, has_passed, base, _FRAME + 8, True, must_run)

    def _save(self) -> None:
        self._add(_move_stack(-_FRAME), Position(self._site, False))
        self._add(Instruction.create(Code.PUSHFQ), Position(self._site, False, depth=_FRAME))
        saving = Position(self._site, False, depth=_FRAME + 8)
        for number in sorted(self._body.registers):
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

    def __contains__(self, address: int) -> bool:
        return self.start <= address < self._end

    def position(self, pc: int) -> Position:
        return self._positions[bisect.bisect(self._addresses, pc) - 1]

    @staticmethod
    def saved_registers(read: Read, frame: int) -> dict[str, int]:
        words = memoryview(read(frame, _VECTOR_STATE)).cast("Q")
        return {cpu.FLAGS: words[0], **{name: words[1 + cpu.REGISTERS.index(name)] for name in _CLOBBERED}}
