import dataclasses
import linecache
import typing

TEXT = "def made(then):\n    return then()\n"
exec(TEXT)
linecache.cache["<registered>"] = 0, None, ["def listed(then):\n", "    return then()\n"], "<registered>"
exec(compile("".join(linecache.cache["<registered>"][2]), "<registered>", "exec"))


@dataclasses.dataclass(frozen=True)
class Named:
    name: str = "origin"
    count: typing.ClassVar[int] = 0


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Point(Named):
    scale: dataclasses.InitVar[int] = 1
    tags: list = dataclasses.field(default_factory=list, kw_only=True, compare=False)
    size: int = dataclasses.field(default=0, init=False)

    def __post_init__(self, scale):
        print("made")  # @inside


exec("def lost(then): return then()".replace("lost", "forgotten"))
forgotten(lambda: made(lambda: listed(Point)))  # noqa: F821
