"""Scopes, variables and expressions, each in the language of its frame."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

import attrs

from dap_proxy import lazy
from dap_proxy.control.inspector import Inspector
from dap_proxy.errors import UserError
from dap_proxy.inspection import expressions
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.session import Family, Needs, Opened, Session
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.target.interruption import interruptibly

if TYPE_CHECKING:
    from dap_proxy.values import bridge, evaluation, native, python, statistics, tree, viewer
else:
    bridge, evaluation, native, python, statistics, tree, viewer = (
        lazy.module(f"dap_proxy.values.{name}")
        for name in ("bridge", "evaluation", "native", "python", "statistics", "tree", "viewer")
    )

requests = Family()

_DEBUGGER_COMMAND = re.compile(r"\s*(?:-exec\s+|`)(.*)", re.DOTALL)
# The children of a container that an editor gets when it asks for no page.
_UNPAGED = 1000


def _context(session: Session, arguments: Arguments, tid: int) -> tree.Context:
    return tree.Context(Inspector(session.runner, tid), arguments.child("format").get("hex", bool, False))


def _selected(session: Session, arguments: Arguments) -> tuple[int, Frame | None]:
    number, stop = arguments.get("frameId", int, 0), session.runner.stop
    return session.frames[number] if number else (stop.tid if stop else 0, None)


def _details(session: Session, tid: int, variable: tree.Variable) -> Json:
    details: Json = {
        "variablesReference": session.nodes.add(Opened(variable.node, tid)) if variable.node else 0
    }
    if variable.type:
        details["type"] = variable.type
    if variable.node and variable.length is not None:
        details["indexedVariables"] = min(variable.length, 2**31 - 1)
        if variable.named:
            details["namedVariables"] = variable.named
    if variable.is_lazy:
        details["presentationHint"] = {"lazy": True}
    if variable.array:
        # VS Code offers View Array by this.
        details["__vscodeVariableMenuContext"] = "array"
    if variable.memory is not None:
        details["memoryReference"] = f"{variable.memory:#x}"
    return details


@requests.handles("scopes", Needs.STOP)
async def scopes(session: Session, arguments: Arguments) -> Json:
    tid, frame = session.frames[arguments.need("frameId", int)]

    def scope(name: str, node: tree.Node, hint: str | None, expensive: bool = False) -> Json:
        hints = {"presentationHint": hint} if hint else {}
        return {
            "name": name,
            "variablesReference": session.nodes.add(Opened(node, tid)),
            "expensive": expensive,
            **hints,
        }

    if isinstance(frame, PythonFrame):
        return {
            "scopes": [
                scope("Locals", python.Scope(frame, "locals"), "locals"),
                scope("Globals", python.Scope(frame, "globals"), None, True),
            ]
        }
    if isinstance(frame, NativeFrame):
        return {
            "scopes": [
                scope("Locals", native.Locals(frame), "locals"),
                scope("Registers", native.machine_state(frame), "registers", True),
            ]
        }
    return {"scopes": []}


@requests.handles("variables", Needs.STOP, "supportsValueFormattingOptions")
async def variables(session: Session, arguments: Arguments) -> Json:
    opened = session.nodes[arguments.need("variablesReference", int)]
    context, which = _context(session, arguments, opened.tid), arguments.get("filter", str, "")
    start, count = arguments.count("start"), min(arguments.count("count") or _UNPAGED, tree.MOST_CHILDREN)
    found: list[tree.Variable] = []
    is_paged = bool(start or arguments.count("count"))
    if which == "named" or (not which and is_paged and not await opened.node.indexed(context, 0, 1)):
        found += (await opened.node.named(context))[start:][: arguments.count("count") or None]
    elif not which and not start:
        found += await opened.node.named(context)
    if which != "named":
        page = await opened.node.indexed(context, start, count)
        found += page
        # An editor that asks for no page takes the reply for the whole.
        if len(page) == count != arguments.count("count") and await opened.node.indexed(
            context, start + count, 1
        ):
            found.append(tree.Variable("[more]", "...", node=tree.Rest(opened.node, start + count)))
    found = await native.with_views(context, found)
    opened.shown.update((variable.name, variable) for variable in found)
    return {
        "variables": [
            {"name": each.name, "value": each.text, **_details(session, opened.tid, each)}
            | ({"evaluateName": each.expression} if each.expression else {})
            for each in found
        ]
    }


@requests.handles("setVariable", Needs.STOP, "supportsSetVariable")
async def set_variable(session: Session, arguments: Arguments) -> Json:
    opened = session.nodes[arguments.need("variablesReference", int)]
    context = _context(session, arguments, opened.tid)
    variable = await opened.node.assign(context, arguments.need("name", str), arguments.need("value", str))
    return {"value": variable.text, **_details(session, opened.tid, variable)}


async def _evaluate(
    session: Session, arguments: Arguments, text: str, purpose: str, budget: statistics.Budget | None = None
) -> tree.Variable:
    tid, frame = _selected(session, arguments)
    context = attrs.evolve(
        _context(session, arguments, tid),
        is_whole=purpose == "clipboard",
        budget=budget or statistics.Budget(),
    )
    return await evaluation.evaluate(context, frame, text, purpose)


async def find_variable(
    session: Session, arguments: Arguments, name: str, budget: statistics.Budget | None = None
) -> tree.Variable:
    """A child of `variablesReference`, or else an expression in `frameId`."""
    if reference := arguments.get("variablesReference", int, 0):
        opened = session.nodes[reference]
        if name not in opened.shown:
            context = _context(session, arguments, opened.tid)
            found = await native.with_views(context, await opened.node.named(context))
            opened.shown.update((each.name, each) for each in found)
        if name not in opened.shown:
            raise UserError(f"There is no variable {name} there.")
        return opened.shown[name]
    return await _evaluate(session, arguments, name, "watch", budget)


@requests.handles("evaluate", Needs.PROGRAM, "supportsEvaluateForHovers", "supportsClipboardContext")
async def evaluate(session: Session, arguments: Arguments) -> Json:
    text, purpose = arguments.need("expression", str), arguments.get("context", str, "repl")
    (tid, frame), runner = _selected(session, arguments), session.runner
    if (command := _DEBUGGER_COMMAND.match(text)) and purpose != "hover":
        place = (
            await expressions.prepare(runner.target, tid, frame) if isinstance(frame, NativeFrame) else None
        )
        await runner.target.code.load_for_calls()
        said = await interruptibly(runner.target, runner.target.native.command(command[1], place), math.inf)
        return {"result": said.rstrip(), "variablesReference": 0}
    if runner.stop is None:
        raise UserError("The program is running. Pause it, and try again.")
    variable = await _evaluate(session, arguments, text, purpose)
    return {"result": variable.text, **_details(session, tid, variable)}


def _range(item: Arguments) -> range:
    return range(item.count("start"), item.count("stop"), item.count("step") or 1)


@requests.handles("arrayPage", Needs.STOP)
async def array_page(session: Session, arguments: Arguments) -> Json:
    """Our own request, for the array viewer. It names its variable as `dataBreakpointInfo` does."""
    reference = arguments.get("variablesReference", int, 0)
    tid = session.nodes[reference].tid if reference else _selected(session, arguments)[0]
    window = [*map(_range, arguments.each("window"))] if "window" in arguments.data else None
    # Only the description has statistics, since a page should come at once.
    budget = statistics.Budget() if window is None else statistics.Budget(0)
    variable = await find_variable(session, arguments, arguments.need("name", str), budget)
    context = _context(session, arguments, tid)
    return await viewer.page(context, variable, window, arguments.get("texts", bool, False))


@requests.handles("setExpression", Needs.STOP, "supportsSetExpression")
async def set_expression(session: Session, arguments: Arguments) -> Json:
    place = arguments.need("expression", str)
    session.runner.target.must_be_live()
    await _evaluate(session, arguments, f"{place} = {arguments.need('value', str)}", "repl")
    variable = await _evaluate(session, arguments, place, "watch")
    return {"value": variable.text, **_details(session, _selected(session, arguments)[0], variable)}


@requests.handles("completions", Needs.STOP, "supportsCompletionsRequest", completionTriggerCharacters=["."])
async def completions(session: Session, arguments: Arguments) -> Json:
    editor, lines = session.editor, arguments.need("text", str).split("\n")
    line = "".join(lines[arguments.get("line", int, editor.first_line) - editor.first_line :][:1])
    units = max(arguments.need("column", int) - editor.first_column, 0)
    text = line.encode("utf-16-le", "surrogatepass")[: 2 * units].decode("utf-16-le", "ignore")
    tid, frame = _selected(session, arguments)
    context = _context(session, arguments, tid)
    try:
        if isinstance(frame, NativeFrame) and (code := expressions.after_prefix(text)) is not None:
            names = await bridge.complete(context, frame, code)
        elif isinstance(frame, NativeFrame):
            names = await context.inspector.complete(frame, text)
        else:
            names = await python.complete(context, frame if isinstance(frame, PythonFrame) else None, text)
    except UserError:
        names = []
    # nvim-dap and VS Code say that their columns start at 1, but count this one from 0.
    first_column = 0 if editor.traits.get("clientID") in ("neovim", "vscode") else editor.first_column
    return {"targets": [_completion(name, text, first_column) for name in names]}


def _completion(name: str, text: str, first_column: int) -> Json:
    """It replaces the part of the name that is typed already. Editors count UTF-16 code units."""
    typed = next(
        (text[-size:] for size in range(len(name), 0, -1) if text.lower().endswith(name[:size].lower())), ""
    )
    before = text.removesuffix(typed)
    start, length = (len(each.encode("utf-16-le", "surrogatepass")) // 2 for each in (before, typed))
    kind = "property" if before.endswith((".", "->")) else "variable"
    return {"label": name, "type": kind, "start": start + first_column, "length": length}
