"""The thread that an OpenMP worker works for. A worker's own stack ends in the OpenMP runtime."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

from attrs import frozen

from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import Frame, NativeFrame
from dap_proxy.symbols.usercode import Kind

_RUNTIME = re.compile(r"lib(g|i)?omp")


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


def _split(frames: list[MachineFrame]) -> tuple[list[MachineFrame], list[MachineFrame]]:
    """The frames that the runtime has called, and those that have called it, without the C library's."""
    outermost = max((at for at, frame in enumerate(frames) if _is_runtime(frame)), default=None)
    if outermost is None:
        return [], []
    inner, outer = (
        [frame for frame in part if not _is_runtime(frame) and kind_of(frame.library) is not Kind.SYSTEM]
        for part in (frames[:outermost], frames[outermost:])
    )
    return inner, outer


def is_worker(frames: list[MachineFrame]) -> bool:
    """Whether these are the frames of a worker that is at work."""
    work, callers = _split(frames)
    return bool(work and not callers)


async def leader(
    tid: int, others: Iterable[int], unwind: Callable[[int], Awaitable[list[MachineFrame]]]
) -> Leader | None:
    """None for a thread that is no worker at work, and where the leader cannot be told from other threads."""
    own = await unwind(tid)
    if not is_worker(own):
        return None
    work, found = _split(own)[0], []
    for other in others:
        callers = _split(await unwind(other))[1]
        # The compiler puts the body of a region beside the function that has the region.
        if callers and callers[0].library is work[-1].library:
            found.append(Leader(other, callers[0].sp))
    return found[0] if len(found) == 1 else None
