"""A thread that asked for the GIL after the interpreter had begun to shut down."""

from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.records import Finding, Origin, Process

_TAKES_GIL = ("PyGILState_Ensure", "PyEval_RestoreThread", "PyEval_AcquireThread", "take_gil")


def find(process: Process) -> Iterator[Finding]:
    thread = process.thread(process.crash and process.crash.tid)
    if (
        not thread
        or not process.is_finalizing
        or thread.tid in (process.pid, process.gil_holder, *process.attached)
    ):
        return
    names = [frame.function for frame in thread.native]
    is_ended = any(name.endswith("pthread_exit") for name in names) and any(
        frame.origin is Origin.PYTHON for frame in thread.native
    )
    if is_ended or any(name in _TAKES_GIL for name in names):
        name = wording.name(process, thread.tid)
        ending = (
            "Python ends such a thread with pthread_exit, which aborts in a destructor or noexcept function."
        )
        yield Finding(
            "gil-at-finalization",
            f"{name} asked for the GIL while the interpreter was finalizing.",
            (ending,) if is_ended else (),
            "Join such threads before Python exits, for example in an atexit handler.",
            ((process, thread),),
        )
