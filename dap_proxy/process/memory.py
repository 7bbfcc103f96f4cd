"""Reading another process's memory."""

import abc

from dap_proxy.errors import UserError


class Unreadable(UserError):
    def __init__(self, address: int) -> None:
        super().__init__(f"The memory at {address:#x} cannot be read.")


class Memory(abc.ABC):
    @abc.abstractmethod
    def read_some(self, address: int, size: int) -> bytes:
        """The readable bytes from `address` on, at most `size` of them."""

    def read(self, address: int, size: int) -> bytes:
        data = self.read_some(address, size)
        if len(data) != size:
            raise Unreadable(address + len(data))
        return data

    def integer(self, address: int, size: int = 8, *, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=signed)

    def c_string(self, address: int, limit: int = 4096) -> bytes:
        data = self.read_some(address, limit)
        if not data:
            raise Unreadable(address)
        return data.partition(b"\0")[0]
