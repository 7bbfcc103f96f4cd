"""x86-64 machine code for a list of C calls."""

import functools
import struct
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

# The frame that the code runs in, from the stack pointer up: word-sized slots, then saved vector state.
SLOTS = 64
_STATE = 8 * SLOTS
FRAME = _STATE + (16 << 10)
_ERRNO_ADDRESS, _ERRNO = SLOTS - 1, SLOTS - 2
# x87, SSE, AVX, AVX-512 and AMX.
_COMPONENTS = 0x600E7
# rdi, rsi, rdx, rcx
_ARGUMENT_REGISTERS = (7, 6, 2, 1)
_RAX = 0


@frozen
class Slot:
    """As an argument, the word in a slot."""

    number: int


@frozen
class SlotAddress:
    number: int


@frozen
class Call:
    function: int
    # Bytes are passed as the address of a copy that ends in a NUL.
    arguments: Sequence[int | bytes | Slot | SlotAddress] = ()
    into: Slot | None = None
    # Skipped if the int in this slot is 0.
    when: Slot | None = None


def _on_stack(opcode: bytes, register: int, offset: int) -> bytes:
    return opcode + bytes([0x84 | register << 3, 0x24]) + struct.pack("<i", offset)


def _constant(register: int, value: int) -> bytes:
    return bytes([0x48, 0xB8 + register]) + struct.pack("<Q", value % 2**64)


_LOAD, _STORE, _ADDRESS_OF = b"\x48\x8b", b"\x48\x89", b"\x48\x8d"


@functools.cache
def _has_xsave() -> bool:
    with Path("/proc/cpuinfo").open() as lines:
        return "xsave" in next((line for line in lines if line.startswith("flags")), "").split()


def _vector_state(save: bool) -> bytes:
    """The code saves these registers itself, since some gdbs cannot write them back on a CPU with AMX."""
    operation = (4 if _has_xsave() else 0) + (not save)  # fxsave, fxrstor, ..., xsave, xrstor
    mask = _constant(_RAX, _COMPONENTS) + _constant(2, 0)
    header = b"".join(_on_stack(_STORE, 2, _STATE + 512 + at) for at in range(0, 64, 8)) if save else b""
    return mask + header + _on_stack(b"\x48\x0f\xae", operation, _STATE)


def _assemble(calls: Sequence[Call], address: int, before: bytes, after: bytes) -> tuple[bytes, int]:
    data, code = b"", before
    for call in calls:
        piece = b""
        for register, argument in zip(_ARGUMENT_REGISTERS, call.arguments, strict=False):
            if isinstance(argument, bytes):
                piece += _constant(register, address + len(data))
                data += argument + bytes(8 - len(argument) % 8)
            elif isinstance(argument, int):
                piece += _constant(register, argument)
            else:
                piece += _on_stack(
                    _LOAD if isinstance(argument, Slot) else _ADDRESS_OF, register, 8 * argument.number
                )
        # mov r11, function; xor eax, eax; call r11
        piece += b"\x49\xbb" + struct.pack("<Q", call.function) + b"\x31\xc0\x41\xff\xd3"
        if call.into:
            piece += _on_stack(_STORE, _RAX, 8 * call.into.number)
        if call.when:
            # cmp dword [slot], 0; je past the call
            piece = _on_stack(b"\x83", 7, 8 * call.when.number) + bytes([0, 0x74, len(piece)]) + piece
        code += piece
    return data + code + after, address + len(data)


def call_stub(calls: Sequence[Call], address: int, errno_location: int) -> tuple[bytes, int]:
    """Code for `address` that leaves errno and the vector registers as they were, and ends in an int3.

    Gives the code and its entry point. It needs a stack pointer aligned to 64, with FRAME bytes above it.
    """
    find_errno = _assemble([Call(errno_location, into=Slot(_ERRNO_ADDRESS))], 0, b"", b"")[0]
    # cld; fninit; ...; mov eax, [rax]
    before = (
        _vector_state(True) + b"\xfc\xdb\xe3" + find_errno + b"\x8b\x00" + _on_stack(_STORE, _RAX, 8 * _ERRNO)
    )
    # ...; mov [rax], ecx
    after = _on_stack(_LOAD, _RAX, 8 * _ERRNO_ADDRESS) + _on_stack(_LOAD, 1, 8 * _ERRNO) + b"\x89\x08"
    return _assemble(calls, address, before, after + _vector_state(False) + b"\xcc")


def function(calls: Sequence[Call], address: int) -> tuple[bytes, int]:
    """The same as an ordinary C function."""
    size = struct.pack("<i", _STATE + 8)
    # sub rsp, size; ...; add rsp, size; ret
    return _assemble(calls, address, b"\x48\x81\xec" + size, b"\x48\x81\xc4" + size + b"\xc3")
