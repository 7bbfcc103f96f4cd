import enum
import gc
import resource
import sys
import threading

import probe


class Model:
    printed = 0

    def __init__(self):
        self.weights = {"bias": [1, 2]}

    def __repr__(self):
        Model.printed += 1
        return "Model(bias)"


class Finalized:
    def __del__(self):
        probe.hold([Model(), 7])


class Endless:
    def __repr__(self):
        while True:
            pass


def helper():
    return 11  # @helper


def views(model):
    probe.hold({"numbers": [1, 2.5, "é"], "big": 2**70, "call": "f(x)"})
    print(Model.printed)
    probe.hold([model, enum.IntEnum("Level", "LOW").LOW])
    print(probe.pending(model))
    print(probe.broken())
    print(int(probe.Gadget(["tag"])))


def states(model):
    done, total = threading.Event(), 1

    def busy():
        while not done.is_set():
            pass

    thread = threading.Thread(target=busy)
    thread.start()
    probe.hog(float(sys.argv[2]))
    done.set()
    thread.join()
    probe.released(model)
    print(total, model.weights)  # @python_stop


def unsafe(model):
    thread = threading.Thread(target=probe.be_holder)
    thread.start()
    probe.wait_for_holder(model)
    thread.join()
    cycle = Finalized()
    cycle.me = cycle
    del cycle
    gc.collect()
    probe.allocate(model)
    probe.fault(model)


def runaway(model):
    lock = threading.Lock()
    lock.acquire()
    probe.hold(model)
    print("survived")  # @survived


def endless(model):
    probe.hold(Endless())
    print("survived")


def dump(model):
    import numpy

    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    gadget, array = probe.Gadget("é"), numpy.arange(3)
    probe.fault([model, gadget, array])


def large(model):
    many, cycle = [0] * 10_000_000, []
    many[-1] = "last"
    cycle.append(cycle)
    probe.hold((many, cycle))


globals()[sys.argv[1]](Model())
