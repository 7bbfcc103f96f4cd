import values

LIMIT = 99


class Widget:
    pass


def callback():
    count = "python"
    print(count)  # @callback


def main(argument):
    number, huge, negative, real, flag, nothing = 42, 2**80, -7, 1.0, True, None
    text, wide, data = "héllo", "snake \U0001f40d", b"\x00ab"
    items, pair, table = [1, "two", 3.0], (1, 2), {"key": [1, 2]}
    many = list(range(100_000))
    widget = Widget()
    cycle = []
    cycle.append(cycle)
    result = values.inspect(callback)  # @call
    print(result, number)
    return huge, negative, real, flag, nothing, text, wide, data, items, pair, table, many, widget


main("given")  # @main
