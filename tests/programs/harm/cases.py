import ctypes
import faulthandler
import os
import sys
import threading
import time

import harm


def native_threads():
    faulthandler.enable()
    handler = harm.segv_handler()
    harm.start_workers()
    time.sleep(0.05)  # @threads_sleep
    value = harm.work(time.sleep(0.05) or 7)  # @threads_work
    print(value, harm.stop_workers(), harm.segv_handler() == handler)  # @threads_done


def busy_thread():
    done = threading.Event()

    def compete():
        while not done.is_set():
            harm.work(sum(range(20_000)))

    thread = threading.Thread(target=compete)
    thread.start()
    value = harm.work(7)  # @busy_work
    done.set()  # @busy_done
    thread.join()
    print(value)


def forks():
    # The child of the C library's fork() never returns to the interpreter.
    c_fork = ctypes.PyDLL(None).fork
    first = os.fork() or os._exit(harm.work(3))  # @python_fork
    second = harm.spawn()  # @user_fork
    harm.exit_in_children()  # @prepare_fork
    third = c_fork()  # @c_fork
    children = [first, second, third]  # @forks_done
    print([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children])


def foreign_crash():
    strlen = ctypes.CDLL(None).strlen
    strlen(8)  # @foreign_crash


def handled_crash():
    faulthandler.enable()
    harm.crash()  # @handled_crash


def blocked(path):
    gate = os.open(path, os.O_RDONLY)
    data = os.write(1, b"blocking\n") and os.read(gate, 1)  # @block
    print("result", harm.work(len(data)))


def vectors():
    held = harm.hold_vector()  # @vectors
    value = harm.work(7)  # @vectors_work
    print(held, value)  # @vectors_done


def forked_vectors():
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        print(harm.hold_vector())


globals()[sys.argv[1]](*sys.argv[2:])  # @main
