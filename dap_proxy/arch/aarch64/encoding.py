"""The instructions that `arch.assembler` is made of. The value is in x9, and the second operand in x10."""

import functools
import struct

from dap_proxy.arch.aarch64.cpu import SYSCALL_INSTRUCTION, TRAP_INSTRUCTION

LOCALS = 32
VALUE, SECOND, SCRATCH, FRAME, LINK, SP, ZERO = 9, 10, 16, 29, 30, 31, 31
_AT_HWCAP, _HWCAP_ATOMICS, _HWCAP_SVE = 16, 1 << 8, 1 << 22


def words(*instructions: int) -> bytes:
    return struct.pack(f"<{len(instructions)}I", *instructions)


def move(to: int, source: int) -> bytes:
    return words(0xAA0003E0 | source << 16 | to)


def add(to: int, source: int, amount: int) -> bytes:
    """Of less than 4096 either way. It takes the stack pointer too."""
    return words((0x91000000 if amount >= 0 else 0xD1000000) | abs(amount) << 10 | source << 5 | to)


def load_number(register: int, number: int) -> bytes:
    """movz, and a movk for each further half-word that is not 0."""
    first, *halves = struct.unpack("<4H", (number % 2**64).to_bytes(8, "little"))
    more = (0xF2800000 | at << 21 | half << 5 | register for at, half in enumerate(halves, 1) if half)
    return words(0xD2800000 | first << 5 | register, *more)


def operation(opcode: int) -> bytes:
    return words(opcode | SECOND << 16 | VALUE << 5 | VALUE)


def set_if(condition: int) -> bytes:
    """cset"""
    return words(0x9A9F07E0 | (condition ^ 1) << 12 | VALUE)


def comparison(condition: int) -> bytes:
    return words(0xEB00001F | SECOND << 16 | VALUE << 5) + set_if(condition)


def _pop(register: int) -> bytes:
    return words(0xF84107E0 | register)  # ldr register, [sp], #16


def _pop_arguments(count: int) -> bytes:
    return b"".join(map(_pop, reversed(range(count))))


PUSH, POP_SECOND = words(0xF81F0FE0 | VALUE), _pop(SECOND)
TO_SECOND, SMALL = move(SECOND, VALUE), 4096
OPERATIONS = {
    **{"+": operation(0x8B000000), "-": operation(0xCB000000), "&": operation(0x8A000000)},
    **{"|": operation(0xAA000000), "^": operation(0xCA000000)},
    **{"<<": operation(0x9AC02000), ">>": operation(0x9AC02400)},
    **{"==": comparison(0), "!=": comparison(1), "<": comparison(3)},
}
LOW_HALF = words(0x2A0003E0 | VALUE << 16 | VALUE)
LOAD = {1 << size: words(0x39400000 | size << 30 | VALUE << 5 | VALUE) for size in range(4)}
STORE = {1 << size: words(0x39000000 | size << 30 | SECOND << 5 | VALUE) for size in range(4)}
RESULT_AS_INT = words(0x93407C00 | VALUE)  # sxtw x9, w0
TO_FIFTH_ARGUMENT = move(4, VALUE)
# `bti c`, without which a call through a pointer faults in a library that is built for BTI.
LANDING_PAD = words(0xD503245F)
# stp x29, x30, [sp, #-16]!
PROLOGUE = words(0xA9BF7BFD) + add(FRAME, SP, 0) + add(SP, SP, -8 * LOCALS)
_RET = words(0xD65F03C0)
# ldp x29, x30, [sp], #16
RETURN = move(0, VALUE) + add(SP, SP, 8 * LOCALS) + words(0xA8C17BFD) + _RET


def number(value: int) -> bytes:
    return load_number(VALUE, value)


def second_number(value: int) -> bytes:
    return load_number(SECOND, value)


def add_small(amount: int) -> bytes:
    return add(VALUE, VALUE, amount)


def text(data: bytes) -> bytes:
    data += bytes(-len(data) % 4)
    return words(0x10000040 | VALUE) + jump(len(data)) + data  # adr x9, . + 8


def local_address(offset: int) -> bytes:
    return add(VALUE, FRAME, offset)


def load_local(offset: int) -> bytes:
    return words(0xF8400000 | offset % 512 << 12 | FRAME << 5 | VALUE)


def store_local(offset: int) -> bytes:
    return store_argument(VALUE, offset)


def store_argument(index: int, offset: int) -> bytes:
    return words(0xF8000000 | offset % 512 << 12 | FRAME << 5 | index)


def jump(distance: int) -> bytes:
    return words(0x14000000 | (distance // 4 + 1) % 2**26)


def jump_if_zero(distance: int) -> bytes:
    """cbz reaches only a megabyte, and a request's text may be longer. So a cbnz skips a jump."""
    return words(0xB5000040 | VALUE) + jump(distance)


def jump_to(address: int) -> bytes:
    return load_number(SCRATCH, address) + words(0xD61F0000 | SCRATCH << 5)


def return_to(address: int) -> bytes:
    return move(0, VALUE) + load_number(LINK, address) + _RET


def call(count: int) -> bytes:
    return _pop_arguments(count) + words(0xD63F0000 | VALUE << 5) + move(VALUE, 0)


def system_call(which: int, count: int) -> bytes:
    return _pop_arguments(count) + load_number(8, which) + SYSCALL_INSTRUCTION + move(VALUE, 0)


@functools.cache
def capabilities() -> int:
    with open("/proc/self/auxv", "rb") as file:
        return int(dict(struct.iter_unpack("<QQ", file.read())).get(_AT_HWCAP, 0))


def has_atomics() -> bool:
    return bool(capabilities() & _HWCAP_ATOMICS)


def has_sve() -> bool:
    return bool(capabilities() & _HWCAP_SVE)


def _vectors(save: bool) -> bytes:
    """To or from where x9 points. With SVE, that takes 35 vectors of up to 256 bytes."""
    if not has_sve():
        return words(*((0x3D800000 if save else 0x3DC00000) | n << 10 | VALUE << 5 | n for n in range(32)))

    def transfer(is_vector: bool, register: int, slot: int) -> int:
        """str or ldr, of a vector or a predicate. A slot is as long as the register."""
        opcode = (0xE5800000 if save else 0x85800000) | is_vector << 14
        return opcode | slot >> 3 << 16 | slot % 8 << 10 | VALUE << 5 | register

    plain = [*(transfer(False, n, n) for n in range(16)), *(transfer(True, n, 3 + n) for n in range(32))]
    # The first-fault register goes by way of p0: rdffr, or wrffr.
    first_fault = transfer(False, 0, 16)
    return words(*plain, 0x2519F000, first_fault) if save else words(first_fault, 0x25289000, *plain)


def preserved_floats(offset: int, save: bool) -> bytes:
    """stp or ldp of d8 to d15, with the frame pointer as the base."""
    opcode = (0x6D000000 if save else 0x6D400000) | FRAME << 5
    return words(*(opcode | (offset // 8 + n) % 128 << 15 | 9 + n << 10 | 8 + n for n in range(0, 8, 2)))


def stub_start() -> bytes:
    # mrs x10, fpcr; mrs x11, fpsr; stp x10, x11, [x29, #16]
    modes = words(0xD53B440A, 0xD53B442B, 0xA9012FAA)
    return move(FRAME, ZERO) + move(LINK, ZERO) + PROLOGUE + modes + local_address(32) + _vectors(True)


def stub_end() -> bytes:
    # ldp x10, x11, [x29, #16]; msr fpcr, x10; msr fpsr, x11
    modes = words(0xA9412FAA, 0xD51B440A, 0xD51B442B)
    return modes + local_address(32) + _vectors(False) + TRAP_INSTRUCTION


SAVE_AREA = "x9"


def syscall_stub() -> bytes:
    """The kernel clears SVE's predicates and the upper bits of its vectors in each system call."""
    return _vectors(True) + SYSCALL_INSTRUCTION + _vectors(False) + TRAP_INSTRUCTION if has_sve() else b""


def tally(size: int) -> bytes:
    """The elements are at x0, their count in x1 and the result at x2."""
    # ldr s0, [x0], #4; fcvt d0, s0, or ldr d0, [x0], #8; nop
    load = (0xBC404400, 0x1E22C000) if size == 4 else (0xFC408400, 0xD503201F)
    return words(
        *(0x6D400841, 0x9E6703E3, 0xD2800003, 0xD2800004),  # ldp d1, d2, [x2]; d3 = x3 = x4 = 0
        *load,
        *(0x1E603804, 0x1E642080, 0x54000146),  # x - x is a NaN unless x is finite: b.vs odd
        *(0x1E605821, 0x1E604842, 0x1E602863),  # fmin d1, d1, d0; fmax d2, d2, d0; fadd d3, d3, d0
        *(0xF1000421, 0x54FFFEE1),  # next: subs x1, x1, #1; b.ne to the load
        *(0x6D000841, 0xFD000843, 0xA9019043, 0xD65F03C0),  # Stores the five results, and returns.
        # odd: add x4, x4, #1; fcmp d0, d0; cinc x3, x3, vs; b next
        *(0x91000484, 0x1E602000, 0x9A837463, 0x17FFFFF7),
    )
