import probe
import shapes


class Derived(probe.Gadget):
    pass


def main():
    counter, gadget = shapes.Counter(10), Derived(["tag"])
    print(counter.total, gadget)  # @made


main()
