"""The shape that every value has for the editor."""

import abc
from collections.abc import Sequence

from attrs import frozen

from dap_proxy.control.runner import Runner
from dap_proxy.errors import UserError

# The most children that one request gives.
MOST_CHILDREN = 10_000


@frozen
class Context:
    """Where a value is looked at from."""

    runner: Runner
    tid: int
    hexadecimal: bool = False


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
