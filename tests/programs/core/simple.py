import core  # @import


def increment(value):
    result = value + 1  # @increment
    return result  # @increment_return


def main():
    first = core.compute(20)  # @first
    second = increment(first)  # @second
    third = core.apply(increment, second)  # @third
    print(first, second, third)  # @print


main()  # @main
