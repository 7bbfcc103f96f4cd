"""Reaches native code through frames that the interpreter enters in different ways."""

import asyncio

import core


def numbers():
    yield core.compute(1)  # @generator


class Lazy:
    @property
    def value(self):
        return sorted([1], key=lambda _: next(numbers()))  # @property


async def fetch():
    return Lazy().value  # @coroutine


print(asyncio.run(fetch()))  # @main
