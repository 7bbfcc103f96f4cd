"""Ordinary things that a program does, and that get in a debugger's way."""

import asyncio
import atexit
import os
import signal
import socket
import sys
from unittest import mock


def mocks():
    import twin_a

    names = ["json.dumps", "json.loads", "os.getpid", "os.stat", "threading.current_thread", "builtins.open"]
    patches = [mock.patch(name) for name in names]
    stand_ins = [patch.start() for patch in patches]
    breakpoint()
    twin_a.forward(1)  # @mocked
    mock.patch.stopall()
    print([each.call_count for each in stand_ins])


def close_range():
    os.closerange(3, 4096)
    print(os.open(os.devnull, os.O_RDONLY))  # @closed


def close_each():
    ours, theirs = socket.socketpair()
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 100:
            os.dup2(theirs.fileno(), fd)
    theirs.send(b"ours")  # @replaced
    print(ours.recv(100))


def twins():
    import twin_a
    import twin_b

    twin_a.forward(1)
    twin_b.forward(2)
    twin_a.forward(3)
    twin_a.other()


def farewell():
    @atexit.register
    def last():
        print("bye")  # @bye


def low_limit():
    numbers = [1]
    sys.setrecursionlimit(30)
    breakpoint()
    print(numbers, sys.getrecursionlimit())  # @limited


def handler():
    def note(*_):
        print("handled")  # @handled

    signal.signal(signal.SIGUSR1, note)
    print("armed")  # @armed


def returned():
    class Noisy:
        def __del__(self):
            print("freed")

    def make():
        return Noisy()

    noisy = make()  # @make
    del noisy
    print("deleted")


def generators():
    def one_line(): yield 1; yield 2  # fmt: skip  # noqa: E702

    def plain():
        yield 1  # @plain
        yield 2

    async def ticking():
        await asyncio.sleep(0)  # @await
        yield 1  # @awaited

    async def noise():
        for _ in range(10):
            await asyncio.sleep(0)

    async def main():
        task = asyncio.create_task(noise())
        async for _ in ticking():
            await task

    list(one_line())
    numbers = plain()
    first = next(numbers)
    print(first)  # @consumed
    asyncio.run(main())


def own_tracer():
    def tracer(frame, event, argument):
        return None

    sys.settrace(tracer)
    breakpoint()
    print("stepped")  # @stepped
    breakpoint()
    print(sys.gettrace() is tracer)


globals()[sys.argv[1]]()
