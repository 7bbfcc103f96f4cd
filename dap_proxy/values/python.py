"""Python values: from the agent where Python can run, and else from memory alone."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from dap_proxy.control.safety import Unsafe
from dap_proxy.mixed.frames import PythonFrame
from dap_proxy.protocol.wire import Json
from dap_proxy.values.tree import MOST_CHILDREN, Context, Node, Variable

# How long the program's own code may run for a value that is merely looked at, and for one in the console.
LOOK_SECONDS = 5
CONSOLE_SECONDS = 60


async def _ask(context: Context, operation: str, seconds: float = LOOK_SECONDS, /, **arguments: Any) -> Any:
    return await context.runner.ask_python(operation, arguments, context.tid, seconds)


def _style(context: Context) -> Json | None:
    return {"hex": True} if context.hexadecimal else None


def from_agent(data: Json, name: str | None = None) -> Variable:
    node = Live(data["reference"], data.get("address"), "length" in data) if "reference" in data else None
    return Variable(
        name or data["name"], data["value"], data["type"], node, data.get("length"), data.get("evaluateName")
    )


def from_memory(context: Context, name: str, address: int) -> Variable:
    interpreter = context.runner.image.interpreter
    assert interpreter
    found = interpreter.objects.describe(address)
    node = Frozen(address, found.length is not None) if found.expandable else None
    return Variable(name, found.text, found.type_name, node, found.length if node else None)


@frozen
class Frozen(Node):
    address: int
    is_paged: bool

    async def named(self, context: Context) -> Sequence[Variable]:
        return () if self.is_paged else self._page(context, 0, MOST_CHILDREN)

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return self._page(context, start, count) if self.is_paged else ()

    def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        interpreter = context.runner.image.interpreter
        children = interpreter.objects.children(self.address, start, count) if interpreter else []
        return [from_memory(context, name, address) for name, address in children]


@frozen
class Live(Node):
    reference: int
    # None for debugpy's groups, such as "special variables".
    address: int | None
    is_paged: bool

    async def named(self, context: Context) -> Sequence[Variable]:
        return () if self.is_paged else await self._page(context, 0, MOST_CHILDREN)

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return await self._page(context, start, count) if self.is_paged else ()

    async def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        found = await _ask(
            context, "children", reference=self.reference, start=start, count=count, style=_style(context)
        )
        return [from_agent(data) for data in found]

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return from_agent(
            await _ask(
                context, "assign", frame=None, reference=self.reference, scope="", name=name, text=text
            )
        )


@frozen
class Scope(Node):
    frame: PythonFrame
    # locals or globals
    which: str

    async def named(self, context: Context) -> Sequence[Variable]:
        try:
            found = await _ask(context, "scope", frame=self.frame.key, name=self.which, style=_style(context))
        except Unsafe as unsafe:
            return self._from_memory(context, unsafe.reason)
        return [from_agent(data) for data in found]

    def _from_memory(self, context: Context, reason: str) -> list[Variable]:
        interpreter, raw = context.runner.image.interpreter, self.frame.raw
        pairs = (
            (interpreter.locals if self.which == "locals" else interpreter.globals)(raw)
            if interpreter and raw
            else []
        )
        shown = [
            (name, address) for name, address in pairs if not (name.startswith("__") and name.endswith("__"))
        ]
        variables = [from_memory(context, name, address) for name, address in shown[:MOST_CHILDREN]]
        return [*variables, Variable("[read from memory]", reason)]

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return from_agent(
            await _ask(
                context, "assign", frame=self.frame.key, reference=0, scope=self.which, name=name, text=text
            )
        )


async def evaluate(
    context: Context, frame: PythonFrame | None, text: str, purpose: str, names: Json | None = None
) -> Variable:
    """`purpose` is DAP's `context`. `names` are extra variables, as `agent.values` takes them."""
    seconds = CONSOLE_SECONDS if purpose == "repl" else LOOK_SECONDS
    key = frame and frame.key
    try:
        return from_agent(
            await _ask(
                context,
                "evaluate",
                seconds,
                frame=key,
                text=text,
                context=purpose,
                style=_style(context),
                names=names or {},
            )
        )
    except Unsafe:
        interpreter = context.runner.image.interpreter
        if frame and frame.raw and interpreter and not names:
            known = dict(interpreter.globals(frame.raw) + interpreter.locals(frame.raw))
            if text.strip() in known:
                return from_memory(context, text, known[text.strip()])
        raise


async def complete(context: Context, frame: PythonFrame | None, text: str) -> list[str]:
    return list((await _ask(context, "complete", frame=frame and frame.key, text=text))["names"])
