"""The phrases that findings and reports share."""

import os

from dap_proxy.diagnosis.records import Frame, Origin, Process, Thread, WaitKind

_MOST_NAMES = 3


def place(frame: Frame) -> str:
    return f"{os.path.basename(frame.file)}:{frame.line}" if frame.file else frame.library


def whereabouts(thread: Thread) -> str:
    """Such as " in work, train.py:7": the newest frame of the user's, or else of a library's."""
    for origins in ((Origin.USER,), (Origin.LIBRARY,), (Origin.PYTHON, Origin.GLUE)):
        if frame := next((each for each in thread.frames if each.origin in origins and place(each)), None):
            return f" in {frame.function}, {place(frame)}"
    return ""


def name(process: Process, tid: int) -> str:
    """A thread's name, with its id unless the name tells it from the others."""
    thread = process.thread(tid)
    if not thread:
        return f"thread {tid}"
    is_unique = sum(each.name == thread.name for each in process.threads) == 1
    return (
        thread.name
        if is_unique and any(each.is_python for each in thread.frames)
        else f"{thread.name} ({tid})"
    )


def listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def waiting(process: Process, thread: Thread) -> str:
    """Such as "waits for the GIL, which MainThread holds". Empty if memory does not say for what."""
    if not (wait := thread.wait) or wait.kind is WaitKind.SIGNAL:
        return ""
    owners = listed([name(process, tid) for tid in wait.owners])
    if wait.kind is WaitKind.JOIN:
        text = f"waits for {owners or 'another thread'} to end"
    elif wait.kind is WaitKind.WORLD_STOP:
        text = f"waits for {wait.what}, which needs {owners} to detach"
    elif wait.kind is WaitKind.WORLD_START:
        text = f"is suspended, since {owners} is stopping the world"
    elif wait.owners == (thread.tid,):
        text = f"waits for {wait.what}, which it holds itself"
    else:
        text = f"waits for {wait.what}" + (owners and f", which {owners} holds")
    return text + ", with a timeout" * wait.has_timeout


def sentence(process: Process, thread: Thread) -> str:
    text = waiting(process, thread) or "waits for another thread"
    return f"{name(process, thread.tid)}{whereabouts(thread)}: {text}"
