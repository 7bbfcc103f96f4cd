"""What a live process and a core file have in common."""

import abc
import struct

from attrs import frozen

from dap_proxy.process.memory import Memory

AT_PHDR, AT_BASE, AT_ENTRY, AT_SYSINFO_EHDR = 3, 7, 9, 33
# What the kernel puts after the path of a mapped file that has been replaced or removed.
DELETED = " (deleted)"


@frozen
class Mapping:
    span: range
    path: str


class Process(Memory):
    pid: int
    is_live = False

    @abc.abstractmethod
    def threads(self) -> list[int]: ...

    def has_thread(self, tid: int) -> bool:
        return tid in self.threads()

    @abc.abstractmethod
    def thread_name(self, tid: int) -> str: ...

    @abc.abstractmethod
    def mappings(self, up_to: int = 2**64) -> list[Mapping]:
        """The mapped files, by address. Those beyond `up_to` may be left out."""

    @abc.abstractmethod
    def raw_auxiliary_vector(self) -> bytes: ...

    @property
    def own_pid(self) -> int:
        """The id that the process has for itself."""
        return self.pid

    def outer_id(self, tid: int) -> int:
        """Our id for a thread that the process knows by this one. They differ across pid namespaces."""
        return tid

    def locate(self, path: str) -> str:
        """Where we find the file that a mapping names."""
        return path

    def files_of(self, mapping: Mapping) -> list[str]:
        """The paths by which we may be able to open a mapped file, the best first."""
        return [mapping.path]

    def auxiliary_vector(self) -> dict[int, int]:
        return dict(struct.iter_unpack("<QQ", self.raw_auxiliary_vector()))
