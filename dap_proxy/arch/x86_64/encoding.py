"""The instructions that `arch.assembler` is made of. The value is in rax, and the second operand in rcx."""

import functools
import struct

from dap_proxy.arch.x86_64.cpu import SYSCALL_INSTRUCTION, TRAP_INSTRUCTION

# A function has this many local variables, below its frame pointer.
LOCALS = 32
# x87, SSE, AVX, AVX-512 and AMX.
_COMPONENTS = 0x600E7
_code = bytes.fromhex


def _int32(value: int) -> bytes:
    return struct.pack("<i", value)


PUSH = _code("50 50")  # Twice, for the alignment.
# The same for rdi, rsi, rdx, rcx, r8 and r9: each is popped twice, and stored at rbp plus an offset.
_POP_ARGUMENT = [_code(each) * 2 for each in ("5f", "5e", "5a", "59", "4158", "4159")]
_STORE_ARGUMENT = [_code(it) for it in ("4889bd", "4889b5", "488995", "48898d", "4c8985", "4c898d")]
POP_SECOND, TO_SECOND = _POP_ARGUMENT[3], _code("4889c1")
# The limit of `add_small`.
SMALL = 2**31
# None of these has a sign.
OPERATIONS = {
    **{"+": _code("4801c8"), "-": _code("4829c8"), "&": _code("4821c8"), "|": _code("4809c8")},
    **{"^": _code("4831c8"), "<<": _code("48d3e0"), ">>": _code("48d3e8")},
    **{sign: _code(f"4839c8 0f{it}c0 0fb6c0") for sign, it in {"==": "94", "!=": "95", "<": "92"}.items()},
}
LOW_HALF = _code("89c0")
# By size: from where the value points, and the value to where the second operand points.
LOAD = {1: _code("0fb600"), 2: _code("0fb700"), 4: _code("8b00"), 8: _code("488b00")}
STORE = {1: _code("8801"), 4: _code("8901"), 8: _code("488901")}
# Makes a value of the `int` that a function has just returned: cdqe
RESULT_AS_INT = _code("4898")
TO_FIFTH_ARGUMENT = _code("4989c0")
# What code has to begin with that takes the place of a library's function.
LANDING_PAD = b""
# push rbp; mov rbp, rsp; sub rsp, the locals. Unwinders follow this frame pointer.
PROLOGUE = _code("55 4889e5 4881ec") + _int32(8 * LOCALS)
RETURN = _code("c9 c3")  # leave; ret
# Masks the trap on invalid floating-point operations, by way of the last local variable:
# stmxcsr [rbp - 8]; or dword [rbp - 8], 0x80; ldmxcsr [rbp - 8]
STOP_TRAPPING = _code("0fae5df8 814df880000000 0fae55f8")


def number(value: int) -> bytes:
    return b"\x48\xb8" + struct.pack("<Q", value % 2**64)


def second_number(value: int) -> bytes:
    return b"\x48\xb9" + struct.pack("<Q", value % 2**64)


def add_small(amount: int) -> bytes:
    return b"\x48\x05" + _int32(amount)


def text(data: bytes) -> bytes:
    """Gives the address of a copy: lea rax, [rip + 5]; jmp past the text"""
    return b"\x48\x8d\x05" + _int32(5) + jump(len(data)) + data


def local_address(offset: int) -> bytes:
    """Offsets are from the frame pointer."""
    return b"\x48\x8d\x85" + _int32(offset)


def load_local(offset: int) -> bytes:
    return b"\x48\x8b\x85" + _int32(offset)


def store_local(offset: int) -> bytes:
    return b"\x48\x89\x85" + _int32(offset)


def store_argument(index: int, offset: int) -> bytes:
    return _STORE_ARGUMENT[index] + _int32(offset)


def jump(distance: int) -> bytes:
    """Distances are from the end of the jump."""
    return b"\xe9" + _int32(distance)


def jump_if_zero(distance: int) -> bytes:
    return b"\x48\x85\xc0\x0f\x84" + _int32(distance)  # test rax, rax; jz


def jump_to(address: int) -> bytes:
    return number(address) + b"\xff\xe0"


def return_to(address: int) -> bytes:
    """With the value as a function's result: jmp [rip]"""
    return b"\xff\x25" + struct.pack("<iQ", 0, address)


def _pop_arguments(count: int) -> bytes:
    return b"".join(reversed(_POP_ARGUMENT[:count]))


def call(count: int) -> bytes:
    """Calls the value, with so many arguments that have been pushed."""
    # mov r11, rax; ...; xor eax, eax (no vector arguments); call r11
    return b"\x49\x89\xc3" + _pop_arguments(count) + b"\x31\xc0\x41\xff\xd3"


def system_call(which: int, count: int) -> bytes:
    return _pop_arguments(count) + number(which) + SYSCALL_INSTRUCTION


@functools.cache
def _has_xsave() -> bool:
    with open("/proc/cpuinfo") as lines:
        return "xsave" in next((line for line in lines if line.startswith("flags")), "").split()


def _vector_state(save: bool) -> bytes:
    """The code saves these registers itself, since some gdbs cannot write them back on a CPU with AMX."""
    operation = (4 if _has_xsave() else 0) + (not save)  # fxsave, fxrstor, ..., xsave, xrstor
    # The area starts 16 bytes above the frame pointer. xrstor wants its header cleared: mov [rbp + n], rdx.
    header = b"".join(b"\x48\x89\x95" + _int32(16 + 512 + at) for at in range(0, 64, 8)) if save else b""
    mask = number(_COMPONENTS) + b"\x31\xd2"
    return mask + header + b"\x48\x0f\xae" + bytes([0x85 | operation << 3]) + _int32(16)


def preserved_floats(offset: int, save: bool) -> bytes:
    """Moves the vector registers that a function has to preserve to or from the frame. There are none."""
    return b""


def stub_start() -> bytes:
    """A return address and a frame pointer of 0 end the stack for unwinders. Then: cld; fninit."""
    return b"\x31\xed\x55" + PROLOGUE + _vector_state(True) + b"\xfc\xdb\xe3" + STOP_TRAPPING


def stub_end() -> bytes:
    return _vector_state(False) + TRAP_INSTRUCTION


# The register that points `syscall_stub` to its memory.
SAVE_AREA = ""


def syscall_stub() -> bytes:
    """Code that keeps the vector registers over a system call. Empty where the kernel keeps them."""
    return b""


def tally(size: int) -> bytes:
    """For `arch.tally`. It takes the elements in rdi, their count in rsi and the result in rdx."""
    # xorps xmm0, xmm0; cvtss2sd or movsd xmm0, [rdi]; add rdi, the size
    load = "0f57c0 f30f5a07 4883c704" if size == 4 else "0f57c0 f20f1007 4883c708"
    return _code(
        "f20f100a f20f105208"  # movsd xmm1, [rdx]; movsd xmm2, [rdx + 8]
        "660f57db 4531c0 4531c9"  # xorpd xmm3, xmm3; xor r8d, r8d; xor r9d, r9d
        f"{load}"
        "660f28e0 f20f5ce0 660f2ee4 7a28"  # x - x is a NaN unless x is finite: jp odd
        "f20f5dc8 f20f5fd0 f20f58d8"  # minsd xmm1, xmm0; maxsd xmm2, xmm0; addsd xmm3, xmm0
        "48ffce 75d6"  # next: dec rsi; jnz to the load
        "f20f110a f20f115208 f20f115a10 4c894218 4c894a20 c3"  # Stores the five results, and returns.
        "49ffc1 660f2ec0 7bdb 49ffc0 ebd6"  # odd: inc r9; ucomisd xmm0, xmm0; jnp next; inc r8; jmp next
    )
