"""Python values for the editor: scopes, children, evaluation and assignment, the same at any kind of stop."""

import itertools
import sys
from collections import OrderedDict, deque
from types import SimpleNamespace
from typing import Any

from .foreign import fetch
from .frames import Frames
from .link import Json
from .presenter import Presenter

# Containers longer than this are paged by the editor.
_PAGED_FROM = 100
_MOST_CHILDREN = 10_000
_MOST_TEXT = 1 << 20
_CONTAINERS: tuple[Any, ...] = (list, tuple, deque, dict, set, frozenset)


def _paged_as(value: object) -> Any:
    kind = next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None)
    return kind if kind and kind.__len__(value) > _PAGED_FROM else None


class Values:
    def __init__(self, presenter: Presenter, frames: Frames) -> None:
        self._presenter = presenter
        self._frames = frames
        self._numbers = itertools.count(1)
        self._open: dict[int, Any] = {}
        # What the console has assigned from a native frame, where there is no Python frame to keep it.
        self._scratch: Json = {}

    def answer(self, operation: str, arguments: Json) -> Any:
        if "frame" in arguments:
            place = arguments.pop("frame")
            arguments["frame"] = (
                self._frames.find(place[0], place[1:]) if place else self._outside_any_frame()
            )
        handlers: Json = {
            "scope": self._scope,
            "children": self._children,
            "evaluate": self._evaluate,
            "assign": self._assign,
            "complete": self._complete,
            "open": self._open_object,
            "texts": self._texts,
        }
        return handlers[operation](**arguments)

    def forget(self) -> None:
        self._open.clear()
        self._scratch.clear()

    @staticmethod
    def _outside_any_frame() -> Any:
        namespace = vars(sys.modules["__main__"])
        return SimpleNamespace(f_globals=namespace, f_locals=namespace)

    def _describe(self, variable: Any, style: Json | None = None, whole: bool = False) -> Json:
        limits = dict.fromkeys(("maxstring_outer", "maxother_outer"), _MOST_TEXT) if whole else {}
        data: Json = variable.get_var_data(fmt=style, **limits)
        if data.pop("variablesReference"):
            data["reference"] = next(self._numbers)
            self._open[data["reference"]] = variable
        if kind := _paged_as(variable.value):
            data["length"] = kind.__len__(variable.value)
        if data["type"]:
            data["address"] = id(variable.value)
        else:
            data.pop("evaluateName", None)
        return data

    def _scope(self, frame: Any, name: str, style: Json | None) -> list[Json]:
        # pytest's rewritten assertions leave variables of their own.
        variables = [
            each for each in self._presenter.scope(frame, name) if not str(each.name).startswith("@py")
        ]
        return [self._describe(each, style) for each in variables[:_MOST_CHILDREN]]

    def _members(self, parent: Any, start: int, count: int) -> list[Any]:
        value, path = parent.value, parent.evaluate_name
        kind = _paged_as(value)
        if kind is None:
            return list(parent.get_children_variables())[start : start + count]
        if kind in (list, tuple):
            page = kind.__getitem__(value, slice(start, start + count))
        else:
            mapping: Any = OrderedDict if issubclass(type(value), OrderedDict) else dict
            page = itertools.islice(
                mapping.items(value) if kind is dict else kind.__iter__(value), start, start + count
            )
        items = (
            ((repr(key), item) for key, item in page)
            if kind is dict
            else zip(map(str, itertools.count(start)), page, strict=False)
        )
        has_path = path and kind not in (set, frozenset)
        return [
            self._presenter.variable(name, item, f"{path}[{name}]" if has_path else None, parent.frame)
            for name, item in items
        ]

    def _children(self, reference: int, start: int, count: int, style: Json | None) -> list[Json]:
        members = self._members(self._open[reference], start, min(count or _MOST_CHILDREN, _MOST_CHILDREN))
        return [self._describe(each, style) for each in members]

    def _with_names(self, frame: Any, names: Json) -> Any:
        """A stand-in for the frame that also has the native variables."""
        known = {**frame.f_globals, **frame.f_locals, **self._scratch}
        known = {name: value for name, value in known.items() if name not in names}
        known.update((name, fetch(source)) for name, source in names.items() if "missing" not in source)
        return SimpleNamespace(f_globals={}, f_locals=known)

    def _evaluate_among(self, frame: Any, text: str, statements: bool, names: Json) -> object:
        before = dict(frame.f_locals)
        try:
            result = self._presenter.evaluate(frame, text, statements)
        except NameError as error:
            if reason := names.get(error.name or "", {}).get("missing"):
                raise ValueError(reason) from None
            raise
        changed = {name: it for name, it in frame.f_locals.items() if before.get(name, before) is not it}
        self._scratch.update((name, it) for name, it in changed.items() if name not in names)
        if native := sorted(changed.keys() & names.keys()):
            raise ValueError(f"{native[0]} is a native variable, and is unchanged. Assign to it without py.")
        return result

    def _evaluate(self, frame: Any, text: str, context: str, style: Json | None, names: Json | None) -> Json:
        """`names` are a native frame's variables, each as `fetch` takes it, or with why it is `missing`."""
        if names is None:
            result = self._presenter.evaluate(frame, text, context == "repl")
        else:
            frame = self._with_names(frame, names)
            result = self._evaluate_among(frame, text, context == "repl", names)
        if result is None and context == "repl":
            return {"name": text, "value": "", "type": ""}
        path = None if names is not None else text if text.replace(".", "").isidentifier() else f"({text})"
        variable = self._presenter.variable(text, result, path, frame)
        return self._describe(variable, style, whole=context in ("repl", "clipboard"))

    def _assign(self, frame: Any, reference: int, scope: str, name: str, text: str) -> Json:
        """Sets a name in a scope of the frame, or a child of an open value."""
        parent = self._open[reference] if reference else None
        frame = parent.frame if parent else frame
        value = self._presenter.evaluate(frame, text, False)
        if scope == "globals":
            frame.f_globals[name] = value
            return self._describe(self._presenter.variable(name, value, name, frame))
        if parent is None:
            target, owner = name, None
        elif _paged_as(parent.value) or (isinstance(parent.value, list) and name.isdigit()):
            name = name.lstrip("0") or "0" if name.isdigit() else name
            target, owner = f"__owner__[{name}]", parent.value
        else:
            child = self._presenter.variable("", parent.value, "__owner__", frame).get_child_variable_named(
                name
            )
            target, owner = child and child.evaluate_name, parent.value
        if not target:
            raise TypeError(f"{name} cannot be assigned to.")
        if parent:
            frame = SimpleNamespace(f_globals=frame.f_globals, f_locals={"__owner__": owner})
        frame.f_globals["__assigned__"] = value
        try:
            self._presenter.evaluate(frame, f"{target} = __assigned__", True)
        finally:
            del frame.f_globals["__assigned__"]
        return self._describe(
            self._presenter.variable(name, self._presenter.evaluate(frame, target, False), None, frame)
        )

    def _complete(self, frame: Any, text: str, names: Json | None) -> Json:
        found, typed = self._presenter.complete(
            frame if names is None else self._with_names(frame, names), text
        )
        return {"names": found, "typed": typed}

    def _open_object(self, address: int) -> Json:
        value = fetch({"address": address})
        return self._describe(self._presenter.variable("", value, None, self._outside_any_frame()))

    def _texts(self, sources: list[Json], style: Json | None) -> list[str | None]:
        """Keeps no reference to the objects."""
        texts: list[str | None] = []
        for source in sources:
            try:
                variable = self._presenter.variable("", fetch(source), None, None)
                texts.append(variable.get_var_data(fmt=style)["value"])
            except Exception:
                texts.append(None)
        return texts
