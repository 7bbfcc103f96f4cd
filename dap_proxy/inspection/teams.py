"""The thread that an OpenMP worker works for. A worker's own stack ends in the OpenMP runtime."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

from attrs import frozen

from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.symbols.frames import Frame, NativeFrame

_RUNTIME = re.compile(r"lib(g|i)?omp")
_FORK = re.compile(r"GOMP_parallel|__kmpc_fork_call")


@frozen
class Leader:
    tid: int
    # The stack pointer of its frame that has started the parallel region.
    sp: int

    def callers(self, frames: Sequence[Frame]) -> list[Frame]:
        """Its frames, without those of its own share of the work."""
        inside = [
            at for at, it in enumerate(frames) if isinstance(it, NativeFrame) and it.machine.sp < self.sp
        ]
        return list(frames[inside[-1] + 1 :] if inside else frames)


def _is_runtime(frame: MachineFrame) -> bool:
    return bool(frame.library and _RUNTIME.match(frame.library.name))


def _is_fork(frame: MachineFrame) -> bool:
    return bool(
        frame.library and _is_runtime(frame) and _FORK.match(frame.library.name_at(frame.lookup_pc) or "")
    )


async def leader(
    tid: int, others: Iterable[int], unwind: Callable[[int], Awaitable[list[MachineFrame]]]
) -> Leader | None:
    """None for a thread that is no worker at work, and where the leader cannot be told from other threads."""
    own = await unwind(tid)
    outermost = max((at for at, frame in enumerate(own) if _is_runtime(frame)), default=0)
    work = [frame for frame in own[:outermost] if not _is_runtime(frame)]
    if not work or _is_runtime(own[0]) or any(map(_is_fork, own)):
        return None
    found = []
    for other in others:
        frames = await unwind(other)
        # The compiler puts the body of a region beside the function that has the region.
        callers = (frames[at + 1] for at, frame in enumerate(frames[:-1]) if _is_fork(frame))
        found += [Leader(other, caller.sp) for caller in callers if caller.library is work[-1].library][:1]
    return found[0] if len(found) == 1 else None
