"""The process groups of `torch.distributed`, from the tables that its module keeps."""

import struct
from collections.abc import Sequence

from dap_proxy.cpython import interpreter as cpython
from dap_proxy.diagnosis.records import Group, Rank
from dap_proxy.process.memory import Memory

FILE = "/torch/distributed/distributed_c10d.py"
# Stands in the place of an environment variable for a rank that was read here.
MODULE = "torch.distributed"
# `c10d::ProcessGroup` has its rank and size after its virtual table, its counts and its store.
_PROCESS_GROUP = struct.Struct("<24xii")


class Groups:
    def __init__(
        self, memory: Memory, interpreter: cpython.Interpreter, frames: Sequence[cpython.Frame]
    ) -> None:
        """`frames` are those of all threads. Without the module there are no groups."""
        self._memory, self._interpreter = memory, interpreter
        objects, namespace = interpreter.objects, self._namespace(frames)
        names = dict(objects.items(namespace.get("_pg_names", 0)))
        # The default group is the first to be made.
        self._groups = {
            address: Group(objects.string(names.get(address, 0)), self._numbers(members))
            for address, members in objects.items(namespace.get("_pg_group_ranks", 0))
        }

    def _namespace(self, frames: Sequence[cpython.Frame]) -> dict[str, int]:
        interpreter, objects = self._interpreter, self._interpreter.objects
        if inside := next((frame for frame in frames if frame.filename.endswith(FILE)), None):
            return dict(interpreter.globals(inside))
        for frame in {frame.filename: frame for frame in frames}.values():
            if modules := objects.attributes(dict(interpreter.globals(frame)).get("sys", 0)).get("modules"):
                wanted = (
                    it
                    for key, it in objects.items(modules)
                    if objects.string(key) == f"{MODULE}.distributed_c10d"
                )
                return objects.attributes(next(wanted, 0))
        return {}

    def _numbers(self, members: int) -> tuple[int, ...]:
        objects = self._interpreter.objects
        texts = (objects.describe(key).text for key, _ in objects.items(members))
        return tuple(int(text) for text in texts if text.isdecimal())

    def rank(self) -> Rank | None:
        """The size that is stored beside the rank must be right, or the layout is not the one known here."""
        for address, group in list(self._groups.items())[:1]:
            native = int.from_bytes(
                self._memory.read_some(self._interpreter.objects.body(address), 8), "little"
            )
            data = self._memory.read_some(native, _PROCESS_GROUP.size).ljust(_PROCESS_GROUP.size, b"\0")
            number, size = _PROCESS_GROUP.unpack(data)
            if size == len(group.ranks) and number in group.ranks:
                return Rank(number, MODULE, size)
        return None

    def of(self, frames: Sequence[cpython.Frame]) -> Group | None:
        """The group of the call that a thread is in, if an argument names it or there is only one."""
        groups = list(self._groups.values())
        for frame in frames:
            if frame.filename.endswith(FILE) and (
                given := dict(self._interpreter.locals(frame)).get("group")
            ):
                is_default = self._interpreter.objects.describe(given).text == "None"
                return next(iter(groups), None) if is_default else self._groups.get(given)
        return groups[0] if len(groups) == 1 else None
