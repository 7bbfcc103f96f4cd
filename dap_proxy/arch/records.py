"""What each processor's decoders give."""

from typing import NamedTuple


class Instruction(NamedTuple):
    address: int
    size: int
    # The instructions that may run next, or None after a jump through a register or a table.
    successors: tuple[int, ...] | None
    is_nop: bool


class FrameLayout(NamedTuple):
    """How far above the stack pointer the caller's one lies, and each saved register.

    The return address counts as the saved `pc`. Without one, it is still in the link register.
    """

    size: int
    saved: dict[str, int]
