import gc
import sys
import weakref


def lifetime():
    class Noisy:
        def __del__(self):
            print("freed")

    noisy = Noisy()
    print("made")  # @lifetime
    del noisy
    print("deleted")


def returned():
    class Noisy:
        def __del__(self):
            print("freed")

    def make():
        return Noisy()

    noisy = make()  # @make
    del noisy
    print("deleted")


def looked_at():
    class Thing:
        def __init__(self):
            self.parts = [self.__init__.__name__]
            self.size = 1  # @looked_at

        @property
        def broken(self):
            raise ValueError

    gc.disable()
    print(weakref.ref(Thing())())


def counted():
    from counted import Counter

    first = second = Counter()
    print(sys.getrefcount(first) - (first is second))  # @counted


globals()[sys.argv[1]]()
