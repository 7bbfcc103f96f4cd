"""A thread's machine frames, from its registers and the libraries' unwind tables."""

from collections.abc import Iterator

from attrs import frozen

from dap_proxy.arch import cpu, epilogue, prologue
from dap_proxy.binary.unwind import (
    FRAME_POINTER,
    FUNCTION_ENTRY,
    SIGNAL_FRAME,
    Registers,
    UnwindRow,
    row_from_layout,
)
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.memory import Memory, Unreadable


@frozen(eq=False)
class MachineFrame:
    registers: Registers
    library: Library | None
    # Inside the call for a caller, since the return address may belong to the next line or function.
    lookup_pc: int
    # The caller's stack pointer, which is the same all through a call. None where unwinding failed.
    cfa: int | None
    # Its callee has the same stack pointer, as one may whose return address is in a link register.
    shares_sp: bool = False

    @property
    def pc(self) -> int:
        return self.registers[cpu.PC]

    @property
    def sp(self) -> int:
        return self.registers[cpu.SP]

    @property
    def position(self) -> tuple[int, bool]:
        """Tells it from the thread's other frames."""
        return self.sp, self.shares_sp


# How many words a function may have pushed as arguments, beyond what its prologue allocates.
_MOST_PUSHED = 8
_BLOCK = 4096


def _code(memory: Memory, library: Library | None, address: int, size: int) -> bytes:
    """The file has it without breakpoints."""
    stored = library.elf.read_loaded(address - library.bias, size) if library else b""
    return stored or memory.read_some(address, size)


def _follows_call(memory: Memory, libraries: Libraries, address: int) -> bool:
    start = address - prologue.LONGEST_CALL
    return start > 0 and prologue.ends_in_call(_code(memory, libraries.at(start), start, address - start))


def _return_address(memory: Memory, registers: Registers, row: UnwindRow) -> int:
    """By a row that is only a guess. 0 if it cannot be read."""
    try:
        return row.caller(registers, memory.integer)[cpu.PC]
    except (LookupError, Unreadable):
        return 0


def _row_from_code(memory: Memory, libraries: Libraries, registers: Registers) -> UnwindRow | None:
    """For generated code that tells debuggers nothing, as TVM's and the trampolines of `python -X perf`."""
    own = libraries.at(registers[cpu.PC])

    def read(address: int, size: int) -> bytes:
        return b"" if address < 0 or libraries.at(address) is not own else _code(memory, own, address, size)

    rows = map(row_from_layout, epilogue.returns(read, registers[cpu.PC]))
    return next(
        (row for row in rows if _follows_call(memory, libraries, _return_address(memory, registers, row))),
        None,
    )


def _frame_pointer(
    memory: Memory, libraries: Libraries, library: Library, row: UnwindRow, pc: int, sp: int
) -> int | None:
    """The prologue says how far above the stack pointer it is, and a return address must lie after it."""
    function = library.function(pc)
    code = (
        memory.read_some(function.start, min(prologue.PROLOGUE_BYTES, pc - function.start))
        if function
        else b""
    )
    if (variables := prologue.local_bytes(code)) is None:
        return None
    # The return address and the frame pointer are among the saved registers, and lie above.
    lowest = sp + variables + 8 * (len(row.saved) - 2)
    for candidate in range(lowest, lowest + 8 * _MOST_PUSHED, 8):
        target = int.from_bytes(memory.read_some(candidate + 8, 8), "little")
        caller = libraries.at(target)
        if caller and caller.function(target - 1) and _follows_call(memory, libraries, target):
            return candidate
    return None


def backtrace(
    memory: Memory, libraries: Libraries, registers: Registers, infers_frame_pointer: bool = False
) -> Iterator[MachineFrame]:
    """`infers_frame_pointer` is for a sleeping thread's registers from /proc, which lack that one."""
    pages: dict[int, bytes] = {}

    def read(address: int) -> int:
        page = address & -_BLOCK
        if page not in pages:
            pages[page] = memory.read_some(page, _BLOCK + 8)
        word = pages[page][address - page : address - page + 8]
        if len(word) < 8:
            raise Unreadable(address)
        return int.from_bytes(word, "little")

    def has_no_frame(pc: int) -> bool:
        """After a wild call, or in generated code whose return address is where the call has left it."""
        lookup_pc = _return_address(memory, registers, FUNCTION_ENTRY) - 1
        caller = None if libraries.at(pc) else libraries.at(lookup_pc)
        return not memory.read_some(pc, 1) or bool(caller and caller.unwind.row(lookup_pc - caller.bias))

    interrupted, shares_sp, signal_frames = True, False, set()
    while registers.get(cpu.PC) or (interrupted and cpu.PC in registers):
        lookup_pc = registers[cpu.PC] - (not interrupted)
        library = libraries.at(lookup_pc)
        row = library.unwind.row(lookup_pc - library.bias) if library else None
        may_end_handler = cpu.SIGNAL_RETURN and (row is None or row.is_signal_frame)
        if may_end_handler and memory.read_some(registers[cpu.PC], 8) == cpu.SIGNAL_RETURN:
            row = SIGNAL_FRAME
        row = row or _row_from_code(memory, libraries, registers)
        is_lacking = infers_frame_pointer and cpu.FRAME_POINTER not in registers
        if is_lacking and library and row and row.cfa.base == cpu.FRAME_POINTER:
            inferred = _frame_pointer(memory, libraries, library, row, lookup_pc, registers[cpu.SP])
            registers = {**registers, cpu.FRAME_POINTER: inferred} if inferred else registers
        if row is None:
            row = FUNCTION_ENTRY if interrupted and has_no_frame(lookup_pc) else FRAME_POINTER
        try:
            caller = row.caller(registers, read)
        except (LookupError, Unreadable):
            caller = {}
        # Only the outermost function, and one that is not in a call, may have nothing on the stack.
        lowest = registers[cpu.SP] + (cpu.PC in caller and not (interrupted and cpu.LINK))
        interrupted = row.is_signal_frame
        # Only a signal frame may lead to another stack, and each does so once.
        if caller and (caller[cpu.SP] in signal_frames if interrupted else caller[cpu.SP] < lowest):
            caller = {}
        if caller and interrupted:
            signal_frames.add(caller[cpu.SP])
        yield MachineFrame(registers, library, lookup_pc, caller.get(cpu.SP), shares_sp)
        registers, shares_sp = caller, caller.get(cpu.SP) == registers[cpu.SP]
