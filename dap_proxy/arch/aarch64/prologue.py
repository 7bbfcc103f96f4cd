"""What a function's machine code tells of its frame, where the frame pointer's value is not known."""

from dap_proxy.arch.aarch64 import flow

PROLOGUE_BYTES = 0
LONGEST_CALL = 4


def local_bytes(prologue: bytes) -> int | None:
    """The frame record may lie anywhere in a frame, so this is not worked out."""
    return None


def ends_in_call(code: bytes) -> bool:
    return flow.is_call(int.from_bytes(code[-4:], "little"))
