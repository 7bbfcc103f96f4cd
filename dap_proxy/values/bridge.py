"""`py EXPRESSION` in a native frame: Python that may name the frame's variables."""

import contextlib
import re
import symtable
from collections.abc import Collection, Iterable, Iterator, Sequence

import attrs

from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.values import dtypes, python, rows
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
    for value in await context.inspector.statics(frame, sorted(set(wanted or ()) - found.keys())):
        found[value.name] = Subject(context, value, frame.machine.library, frame)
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
    if not shown and (found := await _composed(subject)):
        return found
    text = shown.text if shown else value.text if value.text.startswith("<") else f"a {value.type}"
    raise UserError(f"{value.name} is {text}, which Python cannot be given.")


async def _composed(subject: Subject) -> Json | None:
    """For a pointer, an array or a container that has no view."""
    value, inspector = subject.value, subject.context.inspector

    async def each_of(items: Iterable[Value], is_part: bool = True) -> list[Json]:
        named = (attrs.evolve(it, name=value.name + it.name * is_part) for it in items)
        return [await source(subject.part(each)) for each in named]

    if value.pointer == 0:
        return {"value": None}
    if value.pointer and (element := dtypes.named(value.dtype)):
        return {"pointer": value.pointer, "dtype": value.dtype, "size": element.size}
    if value.pointer:
        # A pointer to a struct has that struct's members, and any other its one target.
        targets = [it for it in await inspector.children(value, 0, 1) if it.name.startswith("*")]
        return (await each_of(targets, False))[0] if targets and targets[0].pointer is None else None
    if _C_DTYPE.fullmatch(value.dtype) and (array := numbers.array_of(value)):
        return {"list_of": rows.buffer(array)}
    if (value.length or 0) > MOST_CHILDREN:
        return None
    if value.form == "map":
        pairs = [await each_of(pair, False) for pair in await inspector.entries(value)]
        return {"list": [{"tuple": it} for it in pairs]} if _has_repeats(value) else {"dict": pairs}
    is_tuple = subject.is_a(r"std::(__1::)?(pair|tuple)<.*>")
    if not is_tuple and value.form in ("", "parts"):
        return None
    items = await inspector.children(value, 0, MOST_CHILDREN)
    if is_tuple or value.form in ("sequence", "set"):
        is_set = value.form == "set" and not _has_repeats(value)
        return {"tuple" if is_tuple else "set" if is_set else "list": await each_of(items)}
    # An optional has its value as its last child, and a smart pointer its pointer.
    return (await each_of(items[-1:], False))[0] if items else {"value": None}


def _has_repeats(container: Value) -> bool:
    return any(re.match(r"std::[\w:]*multi", name) for name in container.layout[:2])
