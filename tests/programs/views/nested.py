"""Prints random nested values, and stops with them."""

import json
import random
import sys

import probe

choose = random.Random(int(sys.argv[1]))


def text():
    return "".join(choose.choices("ab '\"\\\n\0éÿλ中\U0001f40d", k=choose.randrange(6)))


def atom():
    whole = choose.getrandbits(choose.choice([3, 30, 31, 64, 200])) * choose.choice([1, -1])
    real = choose.uniform(-1, 1) * 10 ** choose.randrange(-20, 20)
    return choose.choice([whole, real, complex(real, 2), text(), text().encode(), None, True, False])


def value(depth):
    kind = choose.choice([list, tuple, dict, set, None]) if depth else None
    size = choose.randrange(4)
    if kind is dict:
        return {text(): value(depth - 1) for _ in range(size)}
    if kind is set:
        return {atom() for _ in range(size)}
    return kind(value(depth - 1) for _ in range(size)) if kind else atom()


def tree(item):
    if isinstance(item, dict):
        return [repr(item), {repr(key): tree(each) for key, each in item.items()}]
    items = item if isinstance(item, list | tuple | set) else ()
    return [repr(item), {str(index): tree(each) for index, each in enumerate(items)}]


values = [value(3) for _ in range(30)]
print(json.dumps([tree(each) for each in values]), flush=True)
probe.hold(values)
