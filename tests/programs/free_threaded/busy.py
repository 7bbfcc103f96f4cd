"""Eight threads share a dict, call native code and collect garbage, while the main one does as told."""

import gc
import sys
import threading

import parallel

# `done` takes no lock, which a halted thread might hold when a test sets it.
shared, done = {}, []
all_busy = threading.Barrier(9)


def work(number):
    turns = total = 0
    all_busy.wait()
    while not done:
        turns += 1
        cycle = [number]
        cycle.append(cycle)
        shared[number] = parallel.size_of(shared)
        total += parallel.twice(1)  # @work
        if turns % 2000 == 0:
            gc.collect()
    assert total == 2 * turns


def count():
    for turn in range(3):
        first = parallel.once(turn)  # @first
        second = first + 1  # @second
        print(second)  # @print


def wait():
    workers[0].join()


def turn_gil_on():
    import core

    print(core.compute(20))  # @with_gil


def crash():
    parallel.crash()  # @crash


def collect():
    parallel.lock()
    rival = threading.Thread(target=parallel.lock, name="Rival")
    rival.start()
    while True:
        gc.collect()  # @collect


workers = [threading.Thread(target=work, args=[it], name=f"Worker-{it}") for it in range(8)]
for worker in workers:
    worker.start()
all_busy.wait()
print("busy", flush=True)
globals()[sys.argv[1]]()  # @main
done.append(1)
for worker in workers:
    worker.join()
print("GIL:", sys._is_gil_enabled())
