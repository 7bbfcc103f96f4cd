import sys

import aims_native as native


def inner(x):
    return x + 1  # @inner


def outer(x, y=0):
    return x * 2 + y  # @outer


class Box:
    def get(self, x):
        return x  # @get


def calls(box, x):
    a = outer(inner(x), inner(x + 10))  # @nested
    b = native.twice(native.twice(inner(x)))  # @mixed
    c = outer(  # @long
        len([inner(each) for each in (1, 2)]) if x else 0,
        y=box.get(*[x]),
    )
    d = x > 5 and inner(x)  # @skipped
    print(a, b, c, d, native.chain(x))  # @end


def jumps(trail):  # @head
    trail.append("first")  # @first
    # This comment has no code.  # @comment
    trail.append("second")  # @second
    late = "third"  # @third
    for each in "ab":
        trail.append(each)  # @in_loop
    native.trail(trail)  # @native
    print(*trail, "late" in locals() and late)  # @last


if sys.argv[1] == "calls":
    calls(Box(), 1)
elif sys.argv[1] == "jumps":
    jumps([])  # @call_jumps
