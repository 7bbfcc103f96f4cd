"""Whatever memory holds, reading it ends soon and raises nothing."""

import random

from dap_proxy.cpython.interpreter import Interpreter
from dap_proxy.process.memory import Memory
from tests.cpython.test_child import Child, every_python

SOURCE = """
    class Plain:
        __slots__ = ("slot", "__dict__")
    def function(number, text, data, mapping, items, instance, error):
        list(map(lambda _: stop(), [number]))
    instance = Plain(); instance.slot = instance.other = [instance, Plain, os, function, len]
    function(1 << 99, "é€😀", bytearray(9), {"a": (1.5, 2j), 2: b"x"}, {1, 2}, instance, KeyError(True))
"""


class Damaged(Memory):
    """Another memory, in which words go wrong as they are read, and stay so."""

    def __init__(self, memory: Memory, seed: int) -> None:
        self._memory = memory
        self._random = random.Random(seed)
        self._rate = self._random.choice([0.01, 0.05, 0.2])
        self._damage: dict[int, bytes] = {}
        self._visited: list[int] = []
        self.reads = 0

    def _wrong_word(self, address: int, right: int) -> int:
        choose = self._random.choice
        flipped = right ^ 1 << self._random.randrange(64)
        extreme = choose([0, 1, 1 << 31, 1 << 39, (1 << 63) - 1, (1 << 64) - 1])
        return choose([flipped, extreme, address, choose(self._visited), self._random.getrandbits(64)])

    def read_some(self, address: int, size: int) -> bytes:
        self.reads += 1
        assert size <= 1 << 23 and self.reads < 200_000
        data = bytearray(self._memory.read_some(address, size))
        self._visited.append(address)
        offsets = range(0, min(len(data) - 7, 320), 8)
        if offsets and self._random.random() < self._rate:
            offset = self._random.choice(offsets)
            word = self._wrong_word(address, int.from_bytes(data[offset : offset + 8], "little"))
            self._damage.setdefault(address + offset, word.to_bytes(8, "little"))
        for offset in offsets:
            if address + offset in self._damage:
                data[offset : offset + 8] = self._damage[address + offset]
        return bytes(data)


def look_at_everything(interpreter: Interpreter, addresses: list[int]) -> None:
    interpreter.initialized(), interpreter.gil_holder(), interpreter.gil_range(), interpreter.collecting()
    for thread in interpreter.threads()[:3]:
        for frame in interpreter.frames(thread)[:3]:
            interpreter.locals(frame)
    objects = interpreter.objects
    for address in addresses:
        objects.is_object(address)
        assert len(objects.describe(address).text) < 50_000
        for _, child in objects.children(address, 0, 5):
            objects.describe(child)


@every_python
def test_corrupt_memory(python: str) -> None:
    with Child(python, SOURCE) as child:
        child.resume()
        intact = child.interpreter()
        function = intact.frames(intact.threads()[0])[2]
        addresses = [address for _, address in intact.locals(function)]
        assert len(addresses) == 7
        for seed in range(150):
            look_at_everything(child.interpreter(Damaged(child.memory, seed)), addresses)
