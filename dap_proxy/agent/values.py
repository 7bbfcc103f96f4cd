"""Python values for the editor: scopes, children, evaluation and assignment, the same at any kind of stop."""

from __future__ import annotations

import sys
from collections import OrderedDict, deque
from itertools import count as counting
from itertools import islice

from . import arrays, holders
from .foreign import fetch
from .frames import DELETED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .agent import Agent
    from .connection import Json
    from .presenter import Presenter

# Containers longer than this are paged by the editor.
_PAGED_FROM = 100
_MOST_CHILDREN = 10_000
_MOST_TEXT = 1 << 20
_CONTAINERS: tuple[Any, ...] = (list, tuple, deque, dict, set, frozenset)
_METHODS: tuple[type, ...] = (type([].append), type([].__len__), type(fetch.__get__(0)))


def _paged_as(value: object) -> Any:
    kind = next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None)
    return kind if kind and kind.__len__(value) > _PAGED_FROM else None


class _Names:
    """What pydevd takes for a frame. It has a copy of the variables, and so cannot disturb the real one."""

    f_code = compile("", "", "exec")

    def __init__(self, f_globals: Json, f_locals: Json) -> None:
        self.f_globals, self.f_locals = f_globals, f_locals


class Values:
    """A `frame` of None stands for the main module."""

    def __init__(self, agent: Agent, presenter: Presenter) -> None:
        self._agent = agent
        self._presenter = presenter
        self._numbers = counting(1)
        # The values that the editor can expand, each with the frame that it was found in.
        self._open: dict[int, tuple[Any, FrameType | None]] = {}
        # What the console has assigned from a native frame, where there is no Python frame to keep it.
        self._scratch: Json = {}

    def answer(self, operation: str, arguments: Json) -> Any:
        if place := arguments.get("frame"):
            arguments["frame"] = self._agent.frames.find(place[0], place[1:])
        handlers: Json = {
            "scope": self._scope,
            "children": self._children,
            "evaluate": self._evaluate,
            "assign": self._assign,
            "complete": self._complete,
            "open": self._open_object,
            "texts": self._texts,
            "array": lambda source, **part: arrays.describe(fetch(self._agent.native, source), **part),
            "references": self._references,
        }
        return handlers[operation](**arguments)

    def forget(self) -> None:
        self._open.clear()
        self._scratch.clear()
        self._presenter.forget()

    def _names(self, frame: FrameType | None) -> _Names:
        if frame is None:
            return _Names(vars(sys.modules["__main__"]), dict(vars(sys.modules["__main__"])))
        variables = self._agent.frames.variables(frame)
        caller, returned = self._agent.engine.returned
        if caller is frame and returned:
            variables[self._presenter.return_values_name] = returned
        return _Names(frame.f_globals, variables)

    def _store(self, frame: FrameType | None, name: str, value: object) -> None:
        if frame:
            self._agent.frames.assign(frame, name, value)
        elif value is DELETED:
            delattr(sys.modules["__main__"], name)
        else:
            setattr(sys.modules["__main__"], name, value)

    def _run(self, frame: FrameType | None, text: str, statements: bool) -> object:
        """Only what the text has changed is written to the frame, where other threads may share a cell."""
        names = self._names(frame)
        before = dict(names.f_locals)
        try:
            return self._presenter.evaluate(names, text, statements)
        finally:
            for name in before.keys() | names.f_locals.keys():
                value = names.f_locals.get(name, DELETED)
                if value is not before.get(name, DELETED) and name != "__builtins__":
                    self._store(frame, name, value)

    def _text(self, value: object, style: Json | None) -> str:
        if style and style["whole"]:
            return repr(value)
        return str(self._presenter.variable("", value, None).get_var_data(fmt=style)["value"])

    def _pieces(self, value: object, style: Json | None) -> list[str | int] | None:
        """None unless it holds arrays."""
        if holders.is_array(value):
            return None
        return holders.pieces(value, lambda item: self._text(item, style), bool(style and style["whole"]))

    def _describe(
        self, variable: Any, frame: FrameType | None, style: Json | None = None, whole: bool = False
    ) -> Json:
        limits = dict.fromkeys(("maxstring_outer", "maxother_outer"), _MOST_TEXT) if whole else {}
        data: Json = variable.get_var_data(fmt=style, **limits)
        if pieces := self._pieces(variable.value, style):
            data["pieces"] = pieces
        elif style and style["whole"] and data["type"] and not style["hex"]:
            data["value"] = repr(variable.value)
        # The arrays among the pieces have to outlive this reply.
        if data.pop("variablesReference") or pieces:
            # The frame that pydevd has given it holds all the variables.
            variable.frame = None
            data["reference"] = next(self._numbers)
            self._open[data["reference"]] = variable, frame
        if kind := _paged_as(variable.value):
            data["length"] = kind.__len__(variable.value)
        if data["type"]:
            data["address"] = id(variable.value)
        else:
            data.pop("evaluateName", None)
        return data

    def _scope(self, frame: FrameType | None, name: str, style: Json | None) -> list[Json]:
        # pytest's rewritten assertions leave variables of their own.
        found = self._presenter.scope(self._names(frame), name)
        variables = [each for each in found if not str(each.name).startswith("@py")]
        return [self._describe(each, frame, style) for each in variables[:_MOST_CHILDREN]]

    def _members(self, parent: Any, start: int, count: int) -> list[Any]:
        value, path = parent.value, parent.evaluate_name
        kind = _paged_as(value)
        if kind is None:
            return list(parent.get_children_variables())[start : start + count]
        if kind in (list, tuple):
            page = kind.__getitem__(value, slice(start, start + count))
        else:
            mapping: Any = OrderedDict if issubclass(type(value), OrderedDict) else dict
            page = islice(
                mapping.items(value) if kind is dict else kind.__iter__(value), start, start + count
            )
        items = (
            ((repr(key), item) for key, item in page)
            if kind is dict
            else zip(map(str, counting(start)), page, strict=False)
        )
        has_path = path and kind not in (set, frozenset)
        return [
            self._presenter.variable(name, item, f"{path}[{name}]" if has_path else None)
            for name, item in items
        ]

    def _children(self, reference: int, start: int, count: int, style: Json | None) -> list[Json]:
        parent, frame = self._open[reference]
        members = self._members(parent, start, min(count or _MOST_CHILDREN, _MOST_CHILDREN))
        return [self._describe(each, frame, style) for each in members]

    def _with_natives(self, frame: FrameType | None, natives: Json, is_closed: bool = False) -> _Names:
        """The names of a Python frame, behind the variables of a native one."""
        names, native = self._names(frame), self._agent.native
        known = {} if is_closed else {**names.f_globals, **names.f_locals, **self._scratch}
        known.update((name, fetch(native, it)) for name, it in natives.items())
        return _Names({}, known)

    def _run_among(self, names: _Names, text: str, statements: bool, natives: Json) -> object:
        before = dict(names.f_locals)
        result = self._presenter.evaluate(names, text, statements)
        changed = {name: it for name, it in names.f_locals.items() if before.get(name, before) is not it}
        self._scratch.update((name, it) for name, it in changed.items() if name not in natives)
        if native := sorted(changed.keys() & natives.keys()):
            raise ValueError(f"{native[0]} is a native variable, and is unchanged. Assign to it without py.")
        return result

    def _evaluate(
        self,
        frame: FrameType | None,
        text: str,
        context: str,
        style: Json | None,
        names: Json | None,
        is_closed: bool = False,
    ) -> Json:
        """`names` are a native frame's variables, as `fetch` takes them. If `is_closed`, they are all."""
        if names is None:
            result = self._run(frame, text, context == "repl")
        else:
            result = self._run_among(
                self._with_natives(frame, names, is_closed), text, context == "repl", names
            )
        if result is None and context == "repl":
            return {"name": text, "value": "", "type": ""}
        path = None if names is not None else text if text.replace(".", "").isidentifier() else f"({text})"
        variable = self._presenter.variable(text, result, path)
        return self._describe(variable, frame, style, whole=context in ("repl", "clipboard"))

    def _assign(self, frame: FrameType | None, reference: int, scope: str, name: str, text: str) -> Json:
        """Sets a name in a scope of the frame, or a child of an open value."""
        parent, frame = self._open[reference] if reference else (None, frame)
        value = self._run(frame, text, False)
        if parent is not None:
            value = self._assign_child(parent.value, self._names(frame).f_globals, name, value)
        elif scope == "globals":
            self._names(frame).f_globals[name] = value
        elif name.isidentifier():
            self._store(frame, name, value)
        else:
            raise TypeError(f"{name} cannot be assigned to.")
        return self._describe(self._presenter.variable(name, value, None if parent else name), frame)

    def _assign_child(self, owner: object, namespace: Json, name: str, value: object) -> object:
        """Gives what the child is then."""
        if _paged_as(owner) or (isinstance(owner, list) and name.isdigit()):
            target = f"__owner__[{name.lstrip('0') or '0' if name.isdigit() else name}]"
        else:
            child = self._presenter.variable("", owner, "__owner__").get_child_variable_named(name)
            target = child and child.evaluate_name
        if not target:
            raise TypeError(f"{name} cannot be assigned to.")
        names = _Names(namespace, {"__owner__": owner, "__assigned__": value})
        self._presenter.evaluate(names, f"{target} = __assigned__", True)
        return self._presenter.evaluate(names, target, False)

    def _complete(self, frame: FrameType | None, text: str, names: Json | None) -> Json:
        scope = self._names(frame) if names is None else self._with_natives(frame, names)
        found, typed = self._presenter.complete(scope, text)
        return {"names": found, "typed": typed}

    def _open_object(self, address: int) -> Json:
        return self._describe(self._presenter.variable("", self._agent.native.object_at(address), None), None)

    def _texts(self, sources: list[Json], style: Json | None) -> list[list[str | int] | None]:
        """Each as `holders.pieces` has it. Keeps no reference to the objects."""
        texts: list[list[str | int] | None] = []
        for source in sources:
            try:
                value = fetch(self._agent.native, source)
                texts.append(self._pieces(value, style) or [self._text(value, style)])
            except Exception:
                texts.append(None)
        return texts

    def _references(self, address: int) -> int:
        """How many references to an object exist only because the editor has looked at it."""
        held: list[Any] = list(self._agent.engine.returned[1].values())
        for variable, _ in self._open.values():
            is_group = self._presenter.is_group(variable.value)
            held += (
                [it[1] for it in variable.value.contents_debug_adapter_protocol]
                if is_group
                else [variable.value]
            )
        # The methods that were bound for a listing each hold their object.
        methods = {id(each) for each in held if type(each) in _METHODS and id(each.__self__) == address}
        return len(methods) + sum(id(each) == address for each in held)
