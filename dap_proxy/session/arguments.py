"""A request's arguments, with errors that name the offending field."""

import json
from typing import Any, TypeVar

from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json

T = TypeVar("T")
_NAMES: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def checked(path: str, value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise UserError(f'"{path}" must be {_NAMES[kind]}, not {json.dumps(value)[:60]}.')
    return value


class Arguments:
    def __init__(self, data: Any, path: str = "") -> None:
        self.data: Json = {} if data is None else checked(path or "arguments", data, dict)
        self._prefix = path and path + "."

    def get(self, name: str, kind: type[T], default: T) -> T:
        value = self.data.get(name)
        return default if value is None else checked(self._prefix + name, value, kind)

    def need(self, name: str, kind: type[T]) -> T:
        if self.data.get(name) is None:
            raise UserError(f'"{self._prefix}{name}" is missing. It must be {_NAMES[kind]}.')
        return checked(self._prefix + name, self.data[name], kind)

    def count(self, name: str) -> int:
        """A number that is not negative, and 0 if absent."""
        if (value := self.get(name, int, 0)) < 0:
            raise UserError(f'"{self._prefix}{name}" must not be negative.')
        return value

    def address(self, name: str) -> int:
        """A memory reference plus the `offset` beside it."""
        text = self.need(name, str)
        try:
            address = int(text, 0) + self.get("offset", int, 0)
        except ValueError:
            address = -1
        if not 0 <= address < 2**64:
            raise UserError(f'"{self._prefix}{name}" must be an address such as 0x1000, not {text[:60]!r}.')
        return address

    def child(self, name: str) -> "Arguments":
        return Arguments(self.data.get(name), self._prefix + name)

    def each(self, name: str) -> list["Arguments"]:
        return [
            Arguments(item, f"{self._prefix}{name}[{at}]") for at, item in enumerate(self.get(name, list, []))
        ]
