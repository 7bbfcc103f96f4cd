import multiprocessing
import sys

import small


def work():
    small.add(1, 2)


def main(count, at_once):
    context = multiprocessing.get_context("fork")
    for done in range(0, count, at_once):
        batch = [context.Process(target=work) for _ in range(min(at_once, count - done))]
        for worker in batch:
            worker.start()
        for worker in batch:
            worker.join()


main(int(sys.argv[1]), int(sys.argv[2]))
