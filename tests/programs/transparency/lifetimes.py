import sys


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


globals()[sys.argv[1]]()
