import importlib
import sys
import time
from pathlib import Path


def collatz(number):
    steps = 0
    while number != 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


def compute():
    return max(collatz(number) for number in range(1, 50_000))


def call_native():
    for index in range(1_000_000):
        small.negate(index)


def import_torch():
    return importlib.import_module("torch")


def after():
    return None  # @after


case = sys.argv[1]
if case != "torch":
    import small
start = time.perf_counter()
result = {"python": compute, "calls": call_native, "torch": import_torch}[case]()
Path("seconds.txt").write_text(str(time.perf_counter() - start))
after()
if case == "torch":
    result.rand(3)
else:
    small.add(1, 2)
