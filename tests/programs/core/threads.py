"""A Python thread and a native one, each blocked in native code for one byte of its own FIFO."""

import os
import sys
import threading

import core


def wait(fd):
    core.block(fd)  # @wait


def main():
    python_gate, native_gate, main_gate = (os.open(path, os.O_RDONLY) for path in sys.argv[1:])
    thread = threading.Thread(target=wait, args=[python_gate], name="python-worker")
    thread.start()
    core.start_worker(native_gate)
    os.read(main_gate, 1)
    thread_id = thread.native_id
    core.compute(thread_id)  # @ready
    thread.join()
    core.join_worker()


main()  # @main
