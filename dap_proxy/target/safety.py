"""Whether a halted thread can be borrowed to run library code or Python."""

import itertools
import re

from dap_proxy.errors import UserError
from dap_proxy.process.backtrace import backtrace
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

_ALLOCATOR = re.compile(
    r"_*(GI_+)?(libc_|int_|je_|tc_|mi_)?(malloc|calloc|realloc|free|cfree|memalign|posix_memalign|aligned_alloc)\b"
    r"|sysmalloc|_?Py(Mem|Object)_(Raw|Debug)*(Malloc|Calloc|Realloc|Free)"
)
# mmap, mprotect, munmap, brk, mremap, madvise
_MEMORY_CALLS = {9, 10, 11, 12, 25, 28}
_DEPTH = 24
_PYTHON_STACK_BYTES = 192 << 10


class Unsafe(UserError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"Python cannot run at this stop: {reason}. Step or continue, and try again.")
        self.reason = reason


async def hazard(target: Target, tid: int, between_calls: bool = False) -> str | None:
    """`between_calls` vouches for a place in the interpreter, such as the return from a native function."""
    registers = await target.native.registers(tid)
    frames = list(itertools.islice(backtrace(target.process, target.libraries, registers), _DEPTH))
    syscall, top = await target.calls.syscall_of(tid), frames[0]
    names = (frame.library.name_at(frame.lookup_pc) for frame in frames if frame.library)
    if any(name and _ALLOCATOR.match(name) for name in names) or (
        syscall and syscall.number in _MEMORY_CALLS
    ):
        return "the thread is stopped inside the memory allocator"
    if target.live.stack_room(tid, top.sp) < _PYTHON_STACK_BYTES:
        return "the thread is on a small stack, such as a signal handler's"
    if await target.waits_for_gil(tid):
        return "the thread is waiting for the GIL"
    if syscall or between_calls or top.library is None:
        return None
    function = top.library.function(top.pc)
    if kind_of(top.library) is Kind.SYSTEM and not (function and function.start == top.pc):
        return "the thread is stopped inside the C library"
    if kind_of(top.library) is Kind.INTERPRETER:
        return "the thread is stopped inside the interpreter"
    return None
