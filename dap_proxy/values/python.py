"""A Python frame's variables and expressions: from the agent where Python can run, and else from memory."""

from collections.abc import Sequence

from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import PythonFrame
from dap_proxy.target.safety import Unsafe
from dap_proxy.values import objects
from dap_proxy.values.live import ask, style, viewed
from dap_proxy.values.tree import CONSOLE_SECONDS, LOOK_SECONDS, MOST_CHILDREN, Context, Node, Variable


@frozen
class Scope(Node):
    frame: PythonFrame
    # locals or globals
    which: str

    async def named(self, context: Context) -> Sequence[Variable]:
        try:
            found = await ask(context, "scope", frame=self.frame.key, name=self.which, style=style(context))
        except Ended:
            raise
        except UserError as error:
            return await self._from_memory(context, error)
        return [await viewed(context, data) for data in found]

    async def _from_memory(self, context: Context, error: UserError) -> list[Variable]:
        interpreter, raw = context.inspector.interpreter, self.frame.raw
        pairs = (
            (interpreter.locals if self.which == "locals" else interpreter.globals)(raw)
            if interpreter and raw
            else []
        )
        shown = [
            (name, address) for name, address in pairs if not (name.startswith("__") and name.endswith("__"))
        ]
        return [*await objects.variables(context, shown[:MOST_CHILDREN], False), objects.memory_note(error)]

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await viewed(
            context,
            await ask(
                context, "assign", frame=self.frame.key, reference=0, scope=self.which, name=name, text=text
            ),
        )


async def evaluate(
    context: Context,
    frame: PythonFrame | None,
    text: str,
    purpose: str,
    names: Json | None = None,
    is_closed: bool = False,
) -> Variable:
    """`purpose` is DAP's `context`. `names` are extra variables, as `agent.foreign.fetch` takes each.

    With `is_closed`, the text sees only those and the built-in names.
    """
    seconds = CONSOLE_SECONDS if purpose == "repl" else LOOK_SECONDS
    key = frame and frame.key
    scope = {"is_closed": True} if is_closed else {}
    try:
        return await viewed(
            context,
            await ask(
                context,
                "evaluate",
                seconds,
                frame=key,
                text=text,
                context=purpose,
                style=style(context),
                names=names,
                **scope,
            ),
        )
    except Unsafe:
        interpreter = context.inspector.interpreter
        if frame and frame.raw and interpreter and names is None:
            known = dict(interpreter.globals(frame.raw) + interpreter.locals(frame.raw))
            if text.strip() in known:
                return (await objects.variables(context, [(text, known[text.strip()])], False))[0]
        raise


async def complete(
    context: Context, frame: PythonFrame | None, text: str, names: Json | None = None
) -> list[str]:
    return list((await ask(context, "complete", frame=frame and frame.key, text=text, names=names))["names"])
