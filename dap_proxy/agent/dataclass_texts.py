"""The text of a dataclass's methods. `dataclasses` does not keep it, so a copy of it writes that again."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")


def _stand_in(original: Any, copy: dict[str, Any], owner: type) -> type:
    """A class with fields like the owner's, but none of its types and values, whose code must not run."""
    body: dict[str, Any] = {"__annotations__": {}, "__doc__": "A stand-in.", "__module__": "builtins"}
    if any("__post_init__" in vars(each) for each in owner.__mro__):
        body["__post_init__"] = None
    for name, field in vars(owner)["__dataclass_fields__"].items():
        if field._field_type is not original._FIELD_CLASSVAR:
            keys = {key: getattr(field, key) for key in ("init", "repr", "hash", "compare", "kw_only")}
            for key in ("default", "default_factory"):
                if getattr(field, key) is not original.MISSING:
                    keys[key] = object
            body[name] = copy["field"](**keys)
            is_stored = field._field_type is original._FIELD
            body["__annotations__"][name] = object if is_stored else original.InitVar
    return type(owner.__name__, (), body)


def texts_of_methods(instance: object) -> list[str]:
    """For each dataclass that the object is an instance of."""
    owners = [each for each in type(instance).__mro__ if "__dataclass_params__" in vars(each)]
    original: Any = sys.modules.get("dataclasses")
    if not (owners and original):
        return []
    texts: list[str] = []

    def record(text: str, *scopes: Any) -> None:
        texts.append(text)
        exec(text, *scopes)

    copy: dict[str, Any] = {"__name__": "dataclasses", "exec": record}
    exec(original.__spec__.loader.get_code("dataclasses"), copy)
    for owner in owners:
        options = {key: getattr(vars(owner)["__dataclass_params__"], key) for key in _OPTIONS}
        copy["dataclass"](_stand_in(original, copy, owner), slots="__slots__" in vars(owner), **options)
    return texts
