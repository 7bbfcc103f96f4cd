"""What was seen of a job, as plain data. `dap-proxy stacks --json` prints these fields under these names."""

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

from attrs import field, frozen


class State(str, enum.Enum):
    # Asleep from the first look to the last.
    BLOCKED = "blocked"
    # Asleep, but it has run between the looks.
    WAKING = "waking"
    RUNNING = "running"
    # Running, and it keeps coming back to the same registers and stack.
    SPINNING = "spinning"
    # Halted by a signal or a debugger, outside any system call.
    STOPPED = "stopped"


class Origin(str, enum.Enum):
    USER = "user"
    LIBRARY = "library"
    GLUE = "glue"
    # The C and C++ runtimes.
    SYSTEM = "system"
    # The interpreter and its standard library.
    PYTHON = "python"


class Frame(NamedTuple):
    function: str
    origin: Origin
    # The file name of the shared library or program. Empty for a Python frame.
    library: str = ""
    file: str = ""
    line: int = 0
    locals: tuple[tuple[str, str], ...] = ()

    @property
    def is_python(self) -> bool:
        return not self.library and bool(self.file)


class WaitKind(str, enum.Enum):
    GIL = "gil"
    MUTEX = "mutex"
    LOCK = "lock"
    JOIN = "join"
    # Without a GIL: for the attached threads to suspend themselves, and for their stop to end.
    WORLD_STOP = "world-stop"
    WORLD_START = "world-start"
    # A condition variable, a future, a queue or a semaphore of this process, none of which has an owner.
    SIGNAL = "signal"


class Wait(NamedTuple):
    kind: WaitKind
    # A noun phrase, such as "the mutex at 0x7f00".
    what: str
    # The threads that must all act before the wait ends, as far as memory names them.
    owners: tuple[int, ...] = ()
    has_timeout: bool = False


class Group(NamedTuple):
    """A process group. All its ranks know it by the same name."""

    name: str
    # Empty for all ranks of the job.
    ranks: tuple[int, ...]


@frozen(eq=False)
class Thread:
    tid: int
    name: str
    state: State
    # The combined stack, innermost first.
    frames: tuple[Frame, ...] = ()
    # Every machine frame, also those of the interpreter that the combined stack leaves out.
    native: tuple[Frame, ...] = ()
    wait: Wait | None = None
    # Whether its Python frames, and the collective that it is in, were the same at each look.
    stays: bool = True
    # The group that a collective of this thread's works on, if memory says.
    group: Group | None = None

    @property
    def is_asleep(self) -> bool:
        return self.state in (State.BLOCKED, State.WAKING)


class Rank(NamedTuple):
    number: int
    # The environment variable or the module that gave the number.
    variable: str
    # The number of ranks in the job and on this host, or 0 if the launcher does not say.
    size: int = 0
    local_size: int = 0


class Crash(NamedTuple):
    tid: int
    signal: int
    # What refers to a Python object that has no references left, and that object's type.
    freed: tuple[tuple[str, str], ...] = ()


@frozen(eq=False)
class Process:
    pid: int
    threads: tuple[Thread, ...] = ()
    host: str = ""
    parent: int = 0
    command: tuple[str, ...] = ()
    # As its environment has it. `ranks.of_job` tells a rank from a process that only inherits the number.
    rank: Rank | None = None
    # Whether it was forked and has not called exec since.
    is_forked: bool = False
    # Whether a signal or a debugger has stopped it.
    is_halted: bool = False
    is_python: bool = False
    gil_holder: int | None = None
    # A free-threaded build, while its GIL is off, has any number of threads attached.
    lacks_gil: bool = False
    attached: tuple[int, ...] = ()
    is_collecting: bool = False
    is_finalizing: bool = False
    # Each may have a GIL of its own, and `gil_holder` is the main interpreter's.
    has_subinterpreters: bool = False
    # The id of the test that pytest is running.
    test: str = ""
    crash: Crash | None = None
    # Why it could not be read, or not all of it.
    problem: str = ""

    @property
    def remarks(self) -> list[str]:
        """What is no fault, but explains the stacks."""
        said = {
            "A garbage collection is under way.": self.is_collecting,
            "The interpreter is finalizing.": self.is_finalizing,
        }
        return [text for text, is_true in said.items() if is_true]

    def thread(self, tid: int | None) -> Thread | None:
        return next((thread for thread in self.threads if thread.tid == tid), None)


@frozen
class Job:
    processes: tuple[Process, ...]
    # Why each host that was asked gave no report.
    silent_hosts: dict[str, str] = field(factory=dict)

    def threads(self) -> Iterator[tuple[Process, Thread]]:
        return ((process, thread) for process in self.processes for thread in process.threads)


@frozen
class Finding:
    # A name for tools.
    cause: str
    summary: str
    details: tuple[str, ...] = ()
    remedy: str = ""
    threads: tuple[tuple[Process, Thread], ...] = ()

    @property
    def lines(self) -> list[str]:
        return [self.summary, *(f"  {line}" for line in (*self.details, self.remedy) if line)]


Json = dict[str, Any]
