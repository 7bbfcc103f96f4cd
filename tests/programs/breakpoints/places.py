import asyncio
import atexit
import sys


def generator():
    def produce():
        yield 1
        yield 2

    print(sum(produce()))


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


globals()[sys.argv[1]]()
