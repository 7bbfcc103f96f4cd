"""The text of a value that holds arrays or tensors. The proxy reads those, so they are left as addresses."""

from __future__ import annotations

from itertools import islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    # What comes before the items, each item with its key or its name if it has one, and what comes after.
    _Parts = tuple[str, Iterable[tuple[Any, ...]], str]

_ARRAYS = {f"<class '{it}'>" for it in ("numpy.ndarray", "torch.Tensor", "torch.nn.parameter.Parameter")}
_MAPPINGS = ("OrderedDict.__repr__", "defaultdict.__repr__")
# How many items are shown at each depth: in a line, and in a whole text.
_BRIEF, _WHOLE = (30, 10, 10), (1 << 30,) * 32


class _Name(str):
    """A field's, as opposed to a key."""


def is_array(value: object) -> bool:
    """A subclass, such as a masked array, may mean something else than its memory says."""
    return type.__repr__(type(value)) in _ARRAYS


def _fields(value: Any) -> Iterable[str] | None:
    """Those of a named tuple, a dataclass or a namespace, if its `repr` was made for it from them."""
    kind = type(value)
    method = kind.__repr__
    if issubclass(kind, tuple):
        is_made = not hasattr(method, "__code__") or method.__module__ == "collections"
        return getattr(kind, "__match_args__", None) if is_made else None
    if hasattr(kind, "__dataclass_fields__") and hasattr(method, "__wrapped__"):
        is_made = method.__wrapped__.__code__.co_filename == "<string>"
        fields = kind.__dataclass_fields__.values()
        return [it.name for it in fields if it.repr and it._field_type.name == "_FIELD"] if is_made else None
    return vars(value) if method.__qualname__ == "SimpleNamespace.__repr__" else None


def _parts(value: Any) -> _Parts | None:
    kind = type(value)
    method, name = getattr(kind.__repr__, "__qualname__", ""), kind.__name__
    if method == "list.__repr__":
        return "[", zip(value), "]"
    if method == "tuple.__repr__":
        return "(", zip(value), ",)" if len(value) == 1 else ")"
    if method == "dict.__repr__":
        return "{", value.items(), "}"
    if method == "deque.__repr__":
        return f"{name}([", zip(value), "])"
    if method in _MAPPINGS:
        return f"{name}({{", value.items(), "})"
    names = _fields(value) if method else None
    if names is None:
        return None
    # An attribute that is computed would be gone before the proxy reads it.
    stored = [(_Name(it), getattr(value, it)) for it in names]
    return (f"{name}(", stored, ")") if all(getattr(value, it) is item for it, item in stored) else None


def pieces(value: object, text: Callable[[Any], str], is_whole: bool = False) -> list[str | int] | None:
    """None if it has no array. `text` is asked for the other items."""

    limits = _WHOLE if is_whole else _BRIEF

    def of(value: object, around: tuple[int, ...]) -> list[str | int] | None:
        if is_array(value):
            return [id(value)]
        parts = _parts(value) if id(value) not in around and len(around) < len(limits) else None
        if parts is None:
            return None
        entries = list(islice(parts[1], limits[len(around)] + 1))
        shown = entries[: limits[len(around)]]
        inner = [of(entry[-1], (*around, id(value))) for entry in shown]
        if not any(inner):
            return None
        found: list[str | int] = [parts[0]]
        for at, ((*key, item), own) in enumerate(zip(shown, inner, strict=True)):
            label = "".join(f"{it}=" if type(it) is _Name else f"{text(it)}: " for it in key)
            is_cycle = item is value or id(item) in around
            found += [", " * bool(at) + label, *(own or ["..." if is_cycle else text(item)])]
        return [*found, ", ..." * (len(entries) > len(shown)) + parts[2]]

    try:
        return of(value, ())
    except Exception:
        # The program's own code has failed, and will do so again in `repr`, where that is shown.
        return None
