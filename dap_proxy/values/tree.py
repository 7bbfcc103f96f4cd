"""The shape that every value has for the editor."""

import abc
from collections.abc import Sequence

from attrs import field, frozen

from dap_proxy.control.inspector import Inspector
from dap_proxy.cpython.objects import Objects
from dap_proxy.cpython.reader import Reader
from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.values.arrays import Array
from dap_proxy.values.statistics import Budget

# The most children that one request gives.
MOST_CHILDREN = 10_000
# How long the program's own code may run: for lines that nobody asked for by name, for a value that is
# looked at, and for one in the console.
LINE_SECONDS = 2
LOOK_SECONDS = 5
CONSOLE_SECONDS = 60


@frozen
class Context:
    """Where a value is looked at from."""

    inspector: Inspector
    hexadecimal: bool = False
    # Whether texts leave nothing out, as for the clipboard.
    is_whole: bool = False
    budget: Budget = field(factory=Budget)

    @property
    def memory(self) -> Reader:
        return self.inspector.memory

    @property
    def libraries(self) -> Libraries:
        return self.inspector.libraries

    @property
    def objects(self) -> Objects:
        interpreter = self.inspector.interpreter
        if interpreter is None:
            raise UserError("The program has no Python interpreter yet.")
        return interpreter.objects


@frozen
class Variable:
    name: str
    text: str
    type: str = ""
    node: "Node | None" = None
    # The number of children that page by index.
    length: int | None = None
    expression: str | None = None
    # The memory that the editor's memory view opens at.
    memory: int | None = None
    # The memory that holds the variable itself, for a data breakpoint.
    storage: range | None = None
    # How many named children come before those that page. An editor asks for them only if it is told of any.
    named: int = 0
    # A native value that was found behind a Python object. `native.with_views` makes the rest of it.
    unviewed: tuple[Library, Value] | None = None
    # What the array viewer shows of it.
    array: Array | None = None
    # Its one child is its value, which the editor asks for at a click.
    is_lazy: bool = False


class Node(abc.ABC):
    """Something with children: named ones, and after those any that page by index."""

    @abc.abstractmethod
    async def named(self, context: Context) -> Sequence[Variable]: ...

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return ()

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        raise UserError(f"{name} cannot be set here.")


@frozen
class Fixed(Node):
    variables: Sequence[Variable]

    async def named(self, context: Context) -> Sequence[Variable]:
        return self.variables


@frozen
class Joined(Node):
    """The children of a node, between fixed ones."""

    before: Sequence[Variable]
    contents: Node | None
    after: Sequence[Variable] = ()

    async def named(self, context: Context) -> Sequence[Variable]:
        return [*self.before, *(await self.contents.named(context) if self.contents else ()), *self.after]

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return await self.contents.indexed(context, start, count) if self.contents else ()

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        if self.contents is None or any(each.name == name for each in (*self.before, *self.after)):
            return await super().assign(context, name, text)
        return await self.contents.assign(context, name, text)


@frozen
class Rest(Node):
    """The indexed children of a node, from one on."""

    whole: Node
    first: int

    async def named(self, context: Context) -> Sequence[Variable]:
        return ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return await self.whole.indexed(context, self.first + start, count)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await self.whole.assign(context, name, text)
