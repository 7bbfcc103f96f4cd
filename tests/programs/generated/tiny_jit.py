"""Loads an object file as a JIT compiler would, twice. Takes the registry, the file and its entry point."""

import ctypes
import mmap
import struct
import sys

registry = ctypes.CDLL(sys.argv[1])
Report = ctypes.CFUNCTYPE(None, ctypes.c_long)
Kernel = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long, Report)
kept = []


def load():
    with open(sys.argv[2], "rb") as file:
        image = bytearray(file.read())
    (table,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    memory = mmap.mmap(-1, len(image), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    memory[:] = image
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for at in range(table, table + 64 * count, 64):
        flags, _, offset, size = struct.unpack_from("<4Q", image, at + 8)
        if flags & 2 and size:
            struct.pack_into("<Q", image, at + 16, base + offset)
        if flags & 4 and size:
            text = base + offset
    kept.extend([memory, bytes(image)])
    if sys.argv[4:] != ["unregistered"]:
        registry.publish(kept[-1], ctypes.c_ulong(len(image)))
    return Kernel(text + int(sys.argv[3]))


@Report
def report(total):
    print(total)  # @report


for count in (1, 2):
    kernel = load()
    kernel(count, report)  # @call
    registry.publish(None, 0)
