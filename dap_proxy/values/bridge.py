"""`py EXPRESSION` in a native frame: Python that may name the frame's variables."""

import contextlib
import re
import symtable
from collections.abc import Collection, Iterator, Sequence

import attrs

from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.values import python, rows
from dap_proxy.values.statistics import Budget
from dap_proxy.values.tree import MOST_CHILDREN, Context, Variable
from dap_proxy.values.view import Subject
from dap_proxy.values.views import numbers, registry

_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")
# The object of a method, and gcc's name for that of a lambda.
_OWNERS = ("this", "__closure")
# The frames of a lambda, and of a block that OpenMP has made into a function.
_NESTED = re.compile(r"operator\(\)|lambda|_omp_fn|omp_outlined")
_C_DTYPE = re.compile(r"bool|u?int\d+|float(32|64)")
_COLLECTIONS = {"sequence": "list", "set": "set", "parts": "tuple"}


def free_names(text: str) -> set[str]:
    """Those that Python would look for outside the text. Every word, if it cannot be parsed here."""

    def inside(table: symtable.SymbolTable) -> Iterator[str]:
        yield from (each.get_name() for each in table.get_symbols() if each.is_global())
        for child in table.get_children():
            yield from inside(child)

    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        # In a function, the variable of a comprehension is local in every version of Python.
        return set(inside(symtable.symtable(f"lambda: ({text}\n)", "<py>", "eval")))
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        table = symtable.symtable(text, "<py>", "exec")
        return {*table.get_identifiers(), *inside(table)}
    return set(_WORD.findall(text))


async def evaluate(context: Context, frame: NativeFrame, text: str, purpose: str) -> Variable:
    below = await frames_below(context, frame)
    found = await _native_names(context, frame, below, free_names(text))
    names = {name: await source(subject) for name, subject in found.items()}
    return await python.evaluate(context, caller(below), text, purpose, names)


async def complete(context: Context, frame: NativeFrame, text: str) -> list[str]:
    below, owner = await frames_below(context, frame), re.search(r"([^\W\d]\w*)\.[\w.]*$", text)
    found = await _native_names(context, frame, below, [owner[1]] if owner else None)
    names = {name: await source(it) if owner else {"value": None} for name, it in found.items()}
    return await python.complete(context, caller(below), text, names)


async def frames_below(context: Context, frame: NativeFrame) -> list[tuple[Context, Frame]]:
    """Each with the context of its thread. A worker's go on in the thread that it works for."""
    frames = await context.inspector.frames()
    places = [(it.machine.position, it.depth) if isinstance(it, NativeFrame) else None for it in frames]
    place = frame.machine.position, frame.depth
    own = frames[places.index(place) + 1 :] if place in places else frames
    found: list[tuple[Context, Frame]] = [(context, each) for each in own]
    if not any(isinstance(each, PythonFrame) for each in own) and (
        leader := await context.inspector.leader()
    ):
        found += [(attrs.evolve(context, inspector=leader[0]), each) for each in leader[1]]
    return found


def caller(below: Sequence[tuple[Context, Frame]]) -> PythonFrame | None:
    """The nearest Python frame of the user's, or else the nearest of any, which lends its names."""
    frames = [each for _, each in below if isinstance(each, PythonFrame)]
    return next((each for each in frames if each.kind is Kind.USER), frames[0] if frames else None)


async def _in_frame(context: Context, frame: NativeFrame, wanted: Collection[str] | None) -> dict[str, Value]:
    """The variables, then a lambda's captures, then the members of `this`."""
    inspector = context.inspector
    values = await inspector.variables(frame, only=None if wanted is None else [*wanted, *_OWNERS])
    found = {value.name: value for value in values}
    owners = [value for value in values if value.name in _OWNERS]
    for owner in owners if wanted is None or set(wanted) - found.keys() else ():
        for member in await inspector.children(owner, 0, MOST_CHILDREN):
            name = member.name.removeprefix("__") if owner.name == "__closure" else member.name
            found.setdefault(name, attrs.evolve(member, name=name))
            if name == "this" and len(owners) < 3:
                owners.append(attrs.evolve(member, name=name))
    return {name: value for name, value in found.items() if wanted is None or name in wanted}


async def _native_names(
    context: Context,
    frame: NativeFrame,
    below: Sequence[tuple[Context, Frame]],
    wanted: Collection[str] | None,
) -> dict[str, Subject]:
    """A lambda also sees the variables of the function that it is written in, captured or not."""
    scopes = [(context, frame)]
    for thread, each in below:
        inner = scopes[-1][1]
        if isinstance(each, PythonFrame) or not _NESTED.search(
            inner.name + (inner.place.function if inner.place else "")
        ):
            break
        is_beside = each.location and inner.location and each.location.path == inner.location.path
        if isinstance(each, NativeFrame) and is_beside:
            scopes.append((thread, each))
    found = {}
    for thread, scope in reversed(scopes):
        for name, value in (await _in_frame(thread, scope, wanted)).items():
            found[name] = Subject(thread, value, scope.machine.library, scope)
    return found


async def source(subject: Subject) -> Json:
    """How Python gets a value, as `agent.foreign.fetch` takes it. Raises UserError if it cannot."""
    value = subject.value
    if subject.frame and subject.context.inspector.is_unset(subject.frame, value):
        raise UserError(f"{value.name} is not yet initialized.")
    quiet = attrs.evolve(subject.context, is_whole=True, budget=Budget(0), hexadecimal=False)
    subject = attrs.evolve(subject, context=quiet)
    shown = await registry.show(subject)
    if shown and shown.python:
        return shown.python
    if value.plain is not None:
        return {"value": value.plain}
    if not shown and value.pointer and _C_DTYPE.fullmatch(value.dtype):
        return {"pointer": value.pointer, "dtype": value.dtype}
    if not shown and _C_DTYPE.fullmatch(value.dtype) and (array := numbers.array_of(value)):
        return {"list_of": rows.buffer(array)}
    if not shown and subject.is_a(r"std::(__1::)?pair<.*>"):
        parts = await quiet.inspector.children(value, 0, 2)
        return {"tuple": [await source(subject.part(each)) for each in parts]}
    if not shown and value.form and (value.length or 0) <= MOST_CHILDREN:
        if value.form == "map":
            pairs = await quiet.inspector.entries(value)
            return {"dict": [[await source(subject.part(each)) for each in pair] for pair in pairs]}
        items = await quiet.inspector.children(value, 0, MOST_CHILDREN)
        items = [attrs.evolve(each, name=f"{value.name}{each.name}") for each in items]
        if value.form in _COLLECTIONS:
            return {_COLLECTIONS[value.form]: [await source(subject.part(each)) for each in items]}
        return await source(subject.part(items[-1])) if items and items[-1].pointer != 0 else {"value": None}
    text = shown.text if shown else value.text if value.text.startswith("<") else f"a {value.type}"
    raise UserError(f"{value.name} is {text}, which Python cannot be given.")
