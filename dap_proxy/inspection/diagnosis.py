"""The diagnosis for a program that the native debugger holds."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import anyio
import anyio.from_thread
import anyio.to_thread
import attrs

from dap_proxy.arch import cpu
from dap_proxy.cpython.interpreter import Interpreter
from dap_proxy.diagnosis import looking
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.reading import Capture, Reader
from dap_proxy.diagnosis.records import Crash, Finding, Job, State
from dap_proxy.errors import UserError
from dap_proxy.process import procfs
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.process.halting import Visit
from dap_proxy.target.target import Target

_HALT_SECONDS = 5
_RESUME_SECONDS, _POLL_SECONDS = 2, 0.001
_SEARCHED_FRAMES = 3
# A register that points this close to the stack pointer points into the stack, and at no object.
_STACK_BYTES = 8 << 20


async def _visit(target: Target, tid: int, visit: Visit) -> bool:
    with anyio.move_on_after(_HALT_SECONDS), contextlib.suppress(UserError):
        async with target.loop.lock.held():
            was_running = (stat := procfs.stat(tid)) and stat.state != "t"
            await target.sites.disengage()
            await target.threads.halt([tid])
            visit(await target.native.registers(tid))
        # The run loop lets the thread go on. Until it has, the thread would be taken for a stopped one.
        with anyio.move_on_after(_RESUME_SECONDS):
            while was_running and (stat := procfs.stat(tid)) and stat.state == "t":
                await anyio.sleep(_POLL_SECONDS)
        return True
    return False


def halt(target: Target, tid: int, visit: Visit) -> bool:
    """As `halting.halt`, through the debugger that already traces the thread. For a worker thread."""
    return anyio.from_thread.run(_visit, target, tid, visit)


async def at_pause(target: Target) -> list[str]:
    """What there is to say of a paused program. This must not be called with the run loop's lock."""

    def look() -> list[str]:
        job = looking.look(
            [target.process.pid], lambda pid, error: "", halt=lambda pid, tid, visit: halt(target, tid, visit)
        )
        remarks = [remark for process in job.processes for remark in process.remarks]
        return [*remarks, *(line for finding in diagnose(job) for line in finding.lines)]

    return await anyio.to_thread.run_sync(look)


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
