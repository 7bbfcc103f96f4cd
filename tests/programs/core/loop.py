import core


def main():
    total = 0
    for index in range(10):
        total += core.compute(index)  # @body
    print(total)  # @print


main()
