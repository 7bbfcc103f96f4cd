import multiprocessing
import operator
import threading

stopped = threading.Event()


def work():
    pass  # @work


def child():
    threading.Thread(target=work).start()


def park():
    pass  # @parked


process = multiprocessing.get_context("fork").Process(target=child)
# The main thread must reach the fork without a line of this file, where the stop would hold it.
steps = [threading.Thread(target=park).start, stopped.wait, process.start, process.join]
list(map(operator.methodcaller("__call__"), steps))
