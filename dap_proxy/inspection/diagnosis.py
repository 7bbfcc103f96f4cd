"""The diagnosis for a program that the native debugger holds."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import anyio
import anyio.from_thread
import anyio.to_thread
import attrs

from dap_proxy.arch import cpu
from dap_proxy.cpython.interpreter import Interpreter
from dap_proxy.diagnosis import looking, ranks
from dap_proxy.diagnosis.causes import collectives
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.reading import Capture, Reader
from dap_proxy.diagnosis.records import Crash, Finding, Job, Process, State, Thread
from dap_proxy.errors import UserError
from dap_proxy.process import halting, procfs
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.process.halting import Visit
from dap_proxy.target.target import Target

if TYPE_CHECKING:
    from dap_proxy.native.tracer import Tracer

_HALT_SECONDS = 5
_RESUME_SECONDS, _POLL_SECONDS = 2, 0.001
_SEARCHED_FRAMES = 3
# A register that points this close to the stack pointer points into the stack, and at no object.
_STACK_BYTES = 8 << 20


async def _visit(tracer: "Target | Tracer", tid: int, visit: Visit) -> bool:
    with anyio.move_on_after(_HALT_SECONDS), contextlib.suppress(UserError):
        was_running = (stat := procfs.stat(tid)) and stat.state != "t"
        await tracer.visit(tid, visit)
        # The run loop lets the thread go on. Until it has, the thread would be taken for a stopped one.
        with anyio.move_on_after(_RESUME_SECONDS):
            while was_running and (stat := procfs.stat(tid)) and stat.state == "t":
                await anyio.sleep(_POLL_SECONDS)
        return True
    return False


def halt(tracer: "Target | Tracer", tid: int, visit: Visit) -> bool:
    """As `halting.halt`, through whoever already traces the thread. For a worker thread."""
    return anyio.from_thread.run(_visit, tracer, tid, visit)


def _look(target: Target, pids: Sequence[int], is_patient: bool = False) -> Job:
    def halt_any(pid: int, tid: int, visit: Visit) -> bool:
        return halt(target, tid, visit) if pid == target.process.pid else halting.halt(tid, visit)

    return looking.look(pids, lambda pid, error: "", is_patient=is_patient, halt=halt_any)


def _with_other_ranks(pid: int) -> list[int]:
    """The launcher is the nearest ancestor that is not a wrapper of this rank's."""
    parents = procfs.parents()
    rank, launcher = ranks.from_environment(procfs.environment(pid)), parents.get(pid, 0)
    while rank and ranks.from_environment(procfs.environment(launcher)) == rank:
        launcher = parents.get(launcher, 0)
    job = procfs.with_descendants([launcher], parents) if launcher > 1 else [pid]
    # A shell that has started both the editor and a rank is no launcher.
    return [pid] if os.getpid() in job else job


async def before_pause(target: Target) -> Job:
    """What only a running program shows. This must not be called with the run loop's lock."""

    def look() -> Job:
        job = _look(target, [target.process.pid])
        if any(thread.stays and collectives.call_in(thread.frames) for _, thread in job.threads()):
            return _look(target, _with_other_ranks(target.process.pid), is_patient=True)
        return job

    return await anyio.to_thread.run_sync(look, abandon_on_cancel=True)


def _as_before(process: Process, before: Job) -> Process:
    """A rank that was seen to stay in one line while it ran has not just been caught there by the halt."""
    old = next((each for each in before.processes if each.pid == process.pid), None)
    if not old or old.is_halted:
        return process

    def stays(thread: Thread) -> bool:
        earlier = old.thread(thread.tid)
        lines = [[it for it in each.frames if it.is_python] for each in (thread, earlier or thread)]
        is_seen = not old.problem or collectives.is_called_by_python(thread)
        return bool(earlier and earlier.stays) and lines[0] == lines[1] and is_seen

    threads = tuple(attrs.evolve(it, stays=it.stays and stays(it)) for it in process.threads)
    return attrs.evolve(process, threads=threads, is_halted=False)


async def frozen(target: Target) -> Job:
    """The paused program. The caller has the run loop's lock, so that no evaluation borrows a thread."""

    def show(pid: int, tid: int, visit: Visit) -> bool:
        with contextlib.suppress(UserError):
            visit(anyio.from_thread.run(target.native.registers, tid))
            return True
        return False

    return await anyio.to_thread.run_sync(
        lambda: looking.look([target.process.pid], lambda pid, error: "", halt=show, is_frozen=True)
    )


async def at_pause(target: Target, job: Job, before: Job | None) -> list[str]:
    """What there is to say of the `frozen` program. This must not be called with the run loop's lock."""
    pid, findings = target.process.pid, diagnose(before) if before else []
    if before and not findings and any(it.threads and it.problem for it in before.processes):
        # A rank that another debugger holds shows its native frames only once it is paused too.
        others = [each.pid for each in before.processes if each.pid != pid]
        halted = (*job.processes, *(await anyio.to_thread.run_sync(_look, target, others)).processes)
        findings = diagnose(Job(tuple(_as_before(each, before) for each in halted)))
    own = [it for it in findings if any(process.pid == pid for process, _ in it.threads)]
    remarks = [remark for process in job.processes for remark in process.remarks]
    return [*remarks, *(line for finding in own or diagnose(job) for line in finding.lines)]


def _freed(interpreter: Interpreter, capture: Capture) -> Iterator[tuple[str, str]]:
    """What refers to a freed object: a variable of the newest Python frames, or an argument register."""
    for frame in capture.python[:_SEARCHED_FRAMES]:
        for name, address in interpreter.locals(frame):
            if kind := interpreter.objects.former_type(address):
                yield f"`{name}` in {frame.name}", kind
    top = capture.machine[0]
    for register in cpu.ARGUMENTS[:2]:
        address = top.registers.get(register, top.sp)
        # An object's own destructor sees a count of zero too, so only a link of the free list counts here.
        is_linked = abs(address - top.sp) > _STACK_BYTES and interpreter.objects.is_linked_as_free(address)
        if is_linked and (kind := interpreter.objects.former_type(address)):
            yield f"Register {register}", kind


def at_crash(target: Target, tid: int, frames: Sequence[MachineFrame], signal: int) -> list[Finding]:
    """`frames` are the newest ones from the fault on."""
    if not (interpreter := target.interpreter) or not frames:
        return []
    reader = Reader(target.process, target.libraries, interpreter)
    capture = Capture(frames, reader.python_frames(tid), {}, None)
    threads = [reader.thread(tid, capture, State.STOPPED, None)]
    if (holder := reader.gil_holder()) not in (None, tid) and holder:
        threads.append(reader.thread(holder, reader.capture(holder, {}, None), State.STOPPED, None))
    crash = Crash(tid, signal, tuple(itertools.islice(_freed(interpreter, capture), _SEARCHED_FRAMES)))
    return diagnose(Job((attrs.evolve(reader.record(threads), crash=crash),)))
