"""Whether an MPI call works on `MPI_COMM_WORLD`. The members of other communicators are not read."""

import itertools
import re

from dap_proxy.diagnosis.reading import Capture, Reader, describe
from dap_proxy.diagnosis.records import Group, Origin

# With no ranks listed, it has them all.
WORLD = Group("MPI_COMM_WORLD", ())
# Open MPI's handle is the address of this variable. Those of MPICH and its descendants are numbers.
_OPEN_MPI_WORLD, _MPICH_WORLD = "ompi_mpi_comm_world", 0x44000000
_ENTRY = re.compile(r"P?MPI_")
_MOST_BYTES = 8192


def _words(reader: Reader, capture: Capture, first: int, last: int) -> set[int]:
    """What the frames from one depth to another keep in registers and on the stack."""
    frames = capture.machine[max(first, 0) : last + 1]
    start, end = frames[0].sp, frames[-1].cfa or frames[-1].sp
    data = reader.process.read_some(start, max(0, min(end - start, _MOST_BYTES)))
    return {*memoryview(data[: len(data) & -8]).cast("Q")}.union(*(it.registers.values() for it in frames))


def of(reader: Reader, capture: Capture) -> Group | None:
    """A function keeps its communicator at hand until it returns, to report errors on it."""
    frames = [describe(machine)[0] for machine in capture.machine]
    newest = list(itertools.takewhile(lambda frame: frame.origin is not Origin.PYTHON, frames))
    entry = max((at for at, frame in enumerate(newest) if _ENTRY.match(frame.function)), default=None)
    if entry is None:
        return None
    address = reader.libraries.exported(_OPEN_MPI_WORLD)

    def is_world(word: int) -> bool:
        return word == address if address else word % 2**32 == _MPICH_WORLD

    if reader.interpreter and newest[-1].library.startswith("MPI."):
        # mpi4py's methods may work on a private copy, and its object begins with the handle.
        lineage = reader.interpreter.objects.lineage
        handles = [
            int.from_bytes(reader.process.read_some(reader.interpreter.objects.body(word), 8), "little")
            for word in _words(reader, capture, entry + 1, len(newest))
            if any(kind.name == "mpi4py.MPI.Comm" for kind in lineage(word))
        ]
        if handles:
            return WORLD if all(map(is_world, handles)) else None
    return WORLD if any(map(is_world, _words(reader, capture, entry - 1, entry))) else None
