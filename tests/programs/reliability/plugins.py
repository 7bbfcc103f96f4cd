import _ctypes
import ctypes
import sys


def swap(first, second):
    old = ctypes.CDLL(first)
    new = (_ctypes.dlclose(old._handle), ctypes.CDLL(second))[1]  # @swap
    print(new.compute(5))  # @swapped


def reload(path, times):
    for number in range(int(times)):
        library = ctypes.CDLL(path)
        library.compute(number)
        _ctypes.dlclose(library._handle)


def many(*paths):
    import resource

    libraries = [ctypes.CDLL(path) for path in paths]
    print(libraries[-1].compute(1), resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def call(path):
    library = ctypes.CDLL(path)
    print(library.compute(5))  # @call
    print("done")  # @called


globals()[sys.argv[1]](*sys.argv[2:])
