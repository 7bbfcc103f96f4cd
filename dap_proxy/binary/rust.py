"""Rust's two manglings, written out as the debuggers write the names in the debug information."""

import re
import string
from collections.abc import Callable

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase
_BASIC_TYPES = dict(
    zip(
        "abcdefhijlmnopstuvxyz",
        "i8 bool char f64 str f32 u8 isize usize i32 u32 i128 u128 _ i16 u16 () ... i64 u64 !".split(),  # noqa: SIM905
        strict=True,
    )
)
_POINTERS = {"R": "&", "Q": "&mut ", "P": "*const ", "O": "*mut "}
_NAMESPACES = {"C": "closure", "S": "shim"}
_NAME = re.compile(r"(u?)(0|[1-9]\d*)_?")
_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_LEGACY_HASH = re.compile(r"::h[0-9a-f]{16}$")
# Back references can make a name grow exponentially.
_MOST_REFERENCES = 2000


class _Parser:
    """Follows the grammar in the rustc book's "v0 Symbol Format". Lifetimes are left out of the result."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._references = 0

    def _next(self) -> str:
        self._at += 1
        return self._text[self._at - 1]

    def _eat(self, letter: str) -> bool:
        is_there = self._text[self._at] == letter
        self._at += is_there
        return is_there

    def _digits(self) -> str:
        start, self._at = self._at, self._text.index("_", self._at) + 1
        return self._text[start : self._at - 1]

    def _number(self) -> int:
        digits = self._digits()
        return sum(_DIGITS.index(it) * 62**at for at, it in enumerate(reversed(digits))) + bool(digits)

    def _optional_number(self, tag: str) -> int:
        return self._number() + 1 if self._eat(tag) else 0

    def _name(self) -> str:
        match = _NAME.match(self._text, self._at)
        if not match:
            raise ValueError
        self._at = match.end() + int(match[2])
        name = self._text[match.end() : self._at]
        return "-".join(name.rsplit("_", 1)).encode().decode("punycode") if match[1] else name

    def _list(self, read: Callable[[], str]) -> list[str]:
        items = []
        while not self._eat("E"):
            items.append(read())
        return list(filter(None, items))

    def _reference(self, read: Callable[[], str]) -> str:
        self._references += 1
        if self._references > _MOST_REFERENCES:
            raise ValueError
        target = self._number()
        back, self._at = self._at, target
        result, self._at = read(), back
        return result

    def path(self) -> str:
        tag = self._next()
        if tag == "C":
            self._optional_number("s")
            return self._name()
        if tag == "N":
            namespace, parent, index = self._next(), self.path(), self._optional_number("s")
            name = self._name()
            if namespace.isupper():
                name = f"{{{_NAMESPACES.get(namespace, namespace)}{name and ':'}{name}#{index}}}"
            return f"{parent}::{name}" if name else parent
        if tag in "MX":
            self._optional_number("s")
            self.path()
        if tag == "M":
            owner = self._type()
            return owner if "::" in owner.partition("<")[0] and owner[0] not in "&*[(" else f"<{owner}>"
        if tag in "XY":
            return f"<{self._type()} as {self.path()}>"
        if tag == "I":
            return f"{self.path()}<{', '.join(self._list(self._argument))}>"
        if tag == "B":
            return self._reference(self.path)
        raise ValueError

    def _argument(self) -> str:
        if self._optional_number("L"):
            return ""
        return self._constant() if self._eat("K") else self._type()

    def _constant(self) -> str:
        tag = self._next()
        if tag in "pB":
            return "_" if tag == "p" else self._reference(self._constant)
        sign, value = "-" * self._eat("n"), int(self._digits() or "0", 16)
        return str(bool(value)).lower() if tag == "b" else f"{sign}{value}"

    def _trait(self) -> str:
        path, bindings = self.path(), []
        while self._eat("p"):
            bindings.append(f"{self._name()} = {self._type()}")
        if not bindings:
            return path
        return (f"{path[:-1]}, " if path.endswith(">") else f"{path}<") + ", ".join(bindings) + ">"

    def _function(self) -> str:
        self._optional_number("G")
        prefix = "unsafe " * self._eat("U")
        if self._eat("K"):
            prefix += f'extern "{"C" if self._eat("C") else self._name().replace("_", "-")}" '
        parameters, result = ", ".join(self._list(self._type)), self._type()
        return f"{prefix}fn({parameters})" + (f" -> {result}" if result != "()" else "")

    def _type(self) -> str:
        tag = self._next()
        if tag in _BASIC_TYPES:
            return _BASIC_TYPES[tag]
        if tag in _POINTERS:
            self._optional_number("L")
            return _POINTERS[tag] + self._type()
        if tag == "A":
            return f"[{self._type()}; {self._constant()}]"
        if tag == "S":
            return f"[{self._type()}]"
        if tag == "T":
            items = self._list(self._type)
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        if tag == "F":
            return self._function()
        if tag == "D":
            self._optional_number("G")
            traits = self._list(self._trait)
            self._optional_number("L")
            return "dyn " + " + ".join(traits)
        if tag == "B":
            return self._reference(self._type)
        self._at -= 1
        return self.path()


def demangle_v0(symbol: str) -> str:
    """Gives a symbol that is not well formed as it is."""
    try:
        return _Parser(symbol.removeprefix("_R") + ".").path()
    except (ValueError, IndexError, RecursionError):
        return symbol


def unescape_legacy(name: str) -> str:
    """The older mangling is C++'s, with escapes for the characters that a C++ name cannot have."""
    if not _LEGACY_HASH.search(name):
        return name

    def character(match: re.Match[str]) -> str:
        return chr(int(match[2], 16)) if match[2] else _ESCAPES.get(match[1], match[0])

    name = re.sub(r"(^|(?<=::))_(?=\$)", "", name).replace("..", "::")
    return re.sub(r"\$(?:([A-Z]+)|u([0-9a-f]{2,4}))\$", character, name)
