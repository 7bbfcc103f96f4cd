"""Whether a halted thread can be borrowed to run library code or Python."""

import enum
import itertools
import re

from dap_proxy.arch.cpu import Syscall
from dap_proxy.errors import UserError
from dap_proxy.process.backtrace import backtrace
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

_ALLOCATOR = re.compile(
    r"_*(GI_+)?(libc_|int_|je_|tc_|mi_)?(malloc|calloc|realloc|free|cfree|memalign|posix_memalign|aligned_alloc)\b"
    r"|sysmalloc|_?Py(Mem|Object)_(Raw|Debug)*(Malloc|Calloc|Realloc|Free)"
)
MEMORY_CALLS = {Syscall.MMAP, Syscall.MPROTECT, Syscall.MUNMAP, Syscall.BRK, Syscall.MREMAP, Syscall.MADVISE}
_DEPTH = 24
_PYTHON_STACK_BYTES = 192 << 10


class Hazard(enum.Enum):
    """Why Python cannot run. The values are for the user."""

    ALLOCATOR = "the thread is stopped inside the memory allocator"
    SMALL_STACK = "the thread is on a small stack, such as a signal handler's"
    WAITS_FOR_GIL = "the thread is waiting for the GIL"
    C_LIBRARY = "the thread is stopped inside the C library"
    INTERPRETER = "the thread is stopped inside the interpreter"
    SUBINTERPRETER = "the thread runs a sub-interpreter"
    GIL_TAKEN = "another thread holds the GIL"
    BUSY_THREAD = "another thread is busy inside the interpreter"
    WORLD_STOPPING = "a thread is stopping the world, as for a garbage collection"
    FORKING = "the interpreter still has the threads of the process that forked this one"
    COLLECTING = "a garbage collection is under way"
    CRASHED = "the program has crashed"
    NO_INTERPRETER = "the interpreter is not running"
    CORE_FILE = "this is a core file"


class Unsafe(UserError):
    def __init__(self, hazard: Hazard) -> None:
        super().__init__(f"Python cannot run at this stop: {hazard.value}. Step or continue, and try again.")
        self.reason = hazard.value


async def hazard(target: Target, tid: int, between_calls: bool = False) -> Hazard | None:
    """`between_calls` vouches for a place in the interpreter, such as the return from a native function."""
    registers = await target.native.registers(tid)
    frames = list(itertools.islice(backtrace(target.process, target.libraries, registers), _DEPTH))
    syscall, top = await target.calls.syscall_of(tid), frames[0]
    names = (frame.library.name_at(frame.lookup_pc) for frame in frames if frame.library)
    if (syscall and syscall.number in MEMORY_CALLS) or any(it and _ALLOCATOR.match(it) for it in names):
        return Hazard.ALLOCATOR
    if target.live.stack_room(tid, top.sp) < _PYTHON_STACK_BYTES:
        return Hazard.SMALL_STACK
    if await target.waits_for_gil(tid):
        return Hazard.WAITS_FOR_GIL
    if syscall or between_calls:
        return None
    if top.library is None:
        return Hazard.INTERPRETER if top.pc in target.code.agents else None
    function = top.library.function(top.pc)
    if kind_of(top.library) is Kind.SYSTEM and not (function and function.start == top.pc):
        return Hazard.C_LIBRARY
    return Hazard.INTERPRETER if kind_of(top.library) is Kind.INTERPRETER else None
