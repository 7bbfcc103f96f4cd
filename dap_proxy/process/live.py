"""A running process, through /proc."""

import contextlib
import itertools
import os
import re
import weakref

from attrs import frozen

from dap_proxy import syscalls
from dap_proxy.arch import cpu
from dap_proxy.binary.elf import PAGE
from dap_proxy.errors import UserError
from dap_proxy.process import procfs
from dap_proxy.process.namespaces import ThreadIds
from dap_proxy.process.process import AT_PHDR, DELETED, Mapping, Process

NO_PATCHING = (
    "The kernel does not let dap-proxy change a program's code through /proc/PID/mem. "
    "Boot it with proc_mem.force_override=always."
)
_MAPS_BYTES = 64 << 10
EPOLL_WAITS = cpu.syscalls("EPOLL_WAIT", "EPOLL_PWAIT")
_FUTEX_WAITS = (0, 9)
_UNLIMITED_STACK = 1 << 32
# In the top bytes of pagemap's entries: present, and not a file's.
_PRIVATE_PAGES = re.compile(rb"[\x80-\x9f]+")
_MAPPING = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) (.*)$", re.MULTILINE)
_ANONYMOUS_CODE = re.compile(rb"^([0-9a-f]+)-\w+ r-xp 0+ 00:00 0 *$", re.MULTILINE)
_SIGNAL_MASK = re.compile(rb"^(?:SigPnd|ShdPnd|SigBlk|SigIgn|SigCgt):\s*(\w+)", re.MULTILINE)
_MAPPED_FILE = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) [^/\n]*(/.*)$", re.MULTILINE)
_MAPPED_C_LIBRARY = re.compile(rb"^\S+ r-xp [^/\n]*(/(?:.*/)?(?:ld-|libc[-.]).*)$", re.MULTILINE)


@frozen
class SyscallState:
    """The system call that a thread is asleep or halted in."""

    number: int
    arguments: tuple[int, ...]
    sp: int
    pc: int

    @property
    def first_argument(self) -> int:
        return self.arguments[0]

    @classmethod
    def parse(cls, line: bytes) -> "SyscallState | None":
        """From /proc/TID/syscall."""
        fields = line.split()
        if len(fields) < 9:
            return None
        *arguments, sp, pc = (int(field, 16) for field in fields[1:9])
        return cls(int(fields[0]), tuple(arguments), sp, pc)

    @classmethod
    def of(cls, registers: dict[str, int]) -> "SyscallState":
        """The call that a thread with these registers would make."""
        arguments = tuple(registers[name] for name in cpu.SYSCALL_ARGUMENTS)
        return cls(registers[cpu.SYSCALL_NUMBER], arguments, registers[cpu.SP], registers[cpu.PC])


@frozen
class Signals:
    """A thread's masks, in the order of its status file. The first two are the pending signals."""

    own: int = 0
    shared: int = 0
    blocked: int = 0
    ignored: int = 0
    caught: int = 0


class LiveProcess(Process):
    """Good for one program image: after an exec, make a new one."""

    is_live = True

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._fd = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        self._stacks: dict[int, range] = {}
        self._ids = ThreadIds(pid)
        weakref.finalize(self, os.close, self._fd)

    def read_some(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._fd, size, address)
        except (OSError, OverflowError):
            return b""

    def write(self, address: int, data: bytes) -> None:
        with contextlib.suppress(OSError, OverflowError):
            if os.pwrite(self._fd, data, address) == len(data):
                return
        raise UserError(f"The memory at {address:#x} cannot be written.")

    def has_trap(self, address: int) -> bool:
        return self.read_some(address, len(cpu.TRAP_INSTRUCTION)) == cpu.TRAP_INSTRUCTION

    def flush_code(self, span: range) -> None:
        """For halted code that has been written while it was not executable.

        The kernel brings the instruction cache up to date only at a write to executable memory. So each page
        that is no longer the file's own is written once more.
        """
        if cpu.HAS_COHERENT_CODE:
            return
        pages = range(span.start & -PAGE, span.stop, PAGE)
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/pagemap", "rb", buffering=0) as file:
            entries = os.pread(file.fileno(), 8 * len(pages), pages.start // PAGE * 8)
            for private in _PRIVATE_PAGES.finditer(entries[7::8]):
                start = pages[private.start()]
                self.write(start, self.read(start, PAGE * len(private[0])))

    def can_patch_code(self) -> bool:
        """Tries it on a byte that is read-only, and that gets the value which it has."""
        address = self.auxiliary_vector().get(AT_PHDR, 0)
        try:
            if byte := self.read_some(address, 1):
                self.write(address, byte)
        except UserError:
            return False
        return True

    def _file(self, name: str) -> bytes:
        return procfs.read(f"{self.pid}/{name}")

    def threads(self) -> list[int]:
        try:
            return [int(name) for name in os.listdir(f"/proc/{self.pid}/task")]
        except OSError:
            return []

    @property
    def own_pid(self) -> int:
        return self._ids.own_pid

    def outer_id(self, tid: int) -> int:
        return self._ids.outer(tid)

    def has_thread(self, tid: int) -> bool:
        return os.path.exists(f"/proc/{self.pid}/task/{tid}")

    def thread_name(self, tid: int) -> str:
        return self._file(f"task/{tid}/comm").decode(errors="replace").strip()

    def mappings(self, up_to: int = 2**64) -> list[Mapping]:
        """The kernel writes the list as it is read, and a new library usually lies near its start."""
        text = bytearray()
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/maps", "rb", buffering=0) as file:
            while lines := file.read(_MAPS_BYTES):
                text += lines
                if lines.endswith(b"\n") and int(_MAPPING.findall(lines)[-1][1], 16) > up_to:
                    break
        return [
            Mapping(range(int(low, 16), int(high, 16)), os.fsdecode(path.replace(b"\\012", b"\n")))
            for low, high, path in _MAPPED_FILE.findall(bytes(text))
        ]

    def locate(self, path: str) -> str:
        """A process in a container may have another file at that path than we have, or the only one."""
        theirs = f"/proc/{self.pid}/root{path}"
        with contextlib.suppress(OSError):
            if os.path.samefile(theirs, path):
                return path
        return theirs if os.path.exists(theirs) else path

    def files_of(self, mapping: Mapping) -> list[str]:
        """Only root may open a deleted library, but anybody the deleted program."""
        if not mapping.path.endswith(DELETED):
            return list(dict.fromkeys([self.locate(mapping.path), mapping.path]))
        found = [f"/proc/{self.pid}/map_files/{mapping.span.start:x}-{mapping.span.stop:x}"]
        return [f"/proc/{self.pid}/exe"] if self.auxiliary_vector().get(AT_PHDR, 0) in mapping.span else found

    def foreign_c_library(self) -> dict[str, str]:
        """The right path for each name of the C library or its loader that leads to another file."""
        paths = {os.fsdecode(path) for path in _MAPPED_C_LIBRARY.findall(self._file("maps"))}
        moved = {
            path: self.locate(path) for path in paths if path.endswith(DELETED) or self.locate(path) != path
        }
        if loader := next((moved[path] for path in moved if os.path.basename(path).startswith("ld-")), None):
            moved[cpu.LOADER] = loader
        return moved

    def raw_auxiliary_vector(self) -> bytes:
        return self._file("auxv")

    def syscall(self, tid: int) -> SyscallState | None:
        return SyscallState.parse(self._file(f"task/{tid}/syscall"))

    def halted_syscall(self, tid: int, registers: dict[str, int]) -> SyscallState | None:
        """The system call that a halted thread is in or just leaving, or is about to make again."""
        size = len(cpu.SYSCALL_INSTRUCTION)
        code = self.read_some(registers[cpu.PC] - size, 2 * size)
        if code[size:] == cpu.SYSCALL_INSTRUCTION:
            return SyscallState.of(registers)
        if code[:size] != cpu.SYSCALL_INSTRUCTION:
            return None
        # Where the kernel forgets the call, its number stays in a register.
        has_failed = (
            registers[cpu.RESULT] == cpu.EINTR and registers[cpu.SYSCALL_NUMBER] in cpu.NEVER_RESTARTED
        )
        return SyscallState.of(registers) if has_failed else self.syscall(tid)

    def halted_at(self, tid: int) -> tuple[int, int] | None:
        """The stack pointer and the program counter of a thread that is not running."""
        fields = self._file(f"task/{tid}/syscall").split()
        return (int(fields[-2], 16), int(fields[-1], 16)) if len(fields) > 2 else None

    def recall(self, registers: dict[str, int], seen: SyscallState | None = None) -> SyscallState | None:
        """The call that has just failed with EINTR, where the kernel forgets that. `seen` is from before.

        None if there is none, or its first argument is lost.
        """
        size = len(cpu.SYSCALL_INSTRUCTION)
        has_called = self.read_some(registers[cpu.PC] - size, size) == cpu.SYSCALL_INSTRUCTION
        if not has_called or registers[cpu.RESULT] != cpu.EINTR:
            return None
        if seen and seen == SyscallState.of({**registers, cpu.RESULT: seen.first_argument}):
            return seen
        candidates = self._epoll_descriptors() if registers[cpu.SYSCALL_NUMBER] in EPOLL_WAITS else []
        return SyscallState.of({**registers, cpu.RESULT: candidates[0]}) if len(candidates) == 1 else None

    def _epoll_descriptors(self) -> list[int]:
        found = []
        with contextlib.suppress(OSError):
            for entry in os.scandir(f"/proc/{self.pid}/fd"):
                if os.readlink(entry.path) == "anon_inode:[eventpoll]":
                    found.append(int(entry.name))
            return found
        return []

    def has_shadow_stack(self, tid: int) -> bool:
        return bool(
            re.search(rb"^x86_Thread_features:.*shstk", self._file(f"task/{tid}/status"), re.MULTILINE)
        )

    def gaps(self) -> list[range]:
        """The free addresses between the mappings, but for those that the main stack may grow into."""
        mappings = itertools.pairwise(_MAPPING.findall(self._file("maps")))
        return [
            range(int(lower[1], 16), int(upper[0], 16))
            for lower, upper in mappings
            if not upper[2].endswith((b" [stack]", b" [vsyscall]"))
        ]

    def main_stack(self) -> range:
        stacks = (it for it in _MAPPING.findall(self._file("maps")) if it[2].endswith(b" [stack]"))
        return next((range(int(low, 16), int(high, 16)) for low, high, _ in stacks), range(0))

    def stack_room(self, tid: int, sp: int) -> int:
        """The bytes that are free below a stack pointer: none on a signal handler's or a fiber's stack."""
        if sp not in self._stacks.get(tid, ()):
            self._stacks[tid] = self._own_stack(tid, sp)
        return sp - self._stacks[tid].start if self._stacks[tid] else 0

    def _own_stack(self, tid: int, sp: int) -> range:
        mappings = (
            (int(low, 16), int(high, 16), rest) for low, high, rest in _MAPPING.findall(self._file("maps"))
        )
        low, high, rest = next((each for each in mappings if each[0] <= sp < each[1]), (0, 0, b""))
        if rest.endswith(b" [stack]"):
            limit = re.search(rb"Max stack size\s+(\d+)", self._file("limits"))
            return range(high - (int(limit[1]) if limit else _UNLIMITED_STACK), high)
        # glibc keeps a thread's descriptor, and in it this list, at the top of the stack that it has made.
        top = syscalls.robust_list(tid)
        return range(low, top) if sp < top < high else range(0)

    def is_asleep_in(self, futex: SyscallState) -> bool:
        """Whether a futex call is a wait whose word has not changed yet."""
        word, operation, expected = futex.arguments[:3]
        is_unchanged = self.read_some(word, 4) == (expected % 2**32).to_bytes(4, "little")
        return operation & 0x7F in _FUTEX_WAITS and is_unchanged

    def signals(self, tid: int) -> Signals:
        return Signals(*(int(it, 16) for it in _SIGNAL_MASK.findall(self._file(f"task/{tid}/status"))))

    def blocks(self, tid: int, signal: int) -> bool:
        return bool(self.signals(tid).blocked >> signal - 1 & 1)

    def catches(self, tid: int, signal: int) -> bool:
        return bool(self.signals(tid).caught >> signal - 1 & 1)

    def ignores(self, tid: int, signal: int) -> bool:
        return bool(self.signals(tid).ignored >> signal - 1 & 1)

    def anonymous_code(self) -> list[int]:
        """The starts of the executable mappings that have no file."""
        return [int(low, 16) for low in _ANONYMOUS_CODE.findall(self._file("maps"))]
