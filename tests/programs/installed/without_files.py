import dataclasses
import linecache

TEXT = "def made(then):\n    return then()\n"
exec(TEXT)
linecache.cache["<registered>"] = 0, None, ["def listed(then):\n", "    return then()\n"], "<registered>"
exec(compile("".join(linecache.cache["<registered>"][2]), "<registered>", "exec"))


@dataclasses.dataclass
class Point:
    def __post_init__(self):
        print("made")  # @inside


made(lambda: listed(Point))  # noqa: F821
