"""Sequential reading of the number formats that DWARF uses."""


class Cursor:
    __slots__ = ("at", "data")

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def leb(self, signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value - (1 << shift) if signed and byte & 0x40 else value

    def string(self) -> bytes:
        return self.take(self.data.index(0, self.at) - self.at + 1)[:-1]

    def unit(self) -> tuple[int, int]:
        """Read a unit's length field. Gives the unit's end, and the size of the offsets in it."""
        length, width = self.fixed(4), 4
        if length == 0xFFFFFFFF:
            length, width = self.fixed(8), 8
        return self.at + length, width
