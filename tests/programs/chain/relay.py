import importlib.util
import sys

import chain


def callback(value):
    return value + 1  # @callback


def outer(start):
    label, ratio, items = "héllo", 1.0, [1, {"a": None}]
    result = chain.apply(callback, start)  # @call
    return result, label, ratio, items


print(outer(20)[0])  # @main
print(sys.prefix)
print([name for name in ("anyio", "pygdbmi", "pygls") if importlib.util.find_spec(name)])
