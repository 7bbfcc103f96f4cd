"""C++, Rust and Fortran function names."""

import functools
import itertools
import re
from collections.abc import Callable

from dap_proxy.binary import rust

_NOISE = re.compile(r"\[abi:\w+\]| \[clone [^]]*\]|::h[0-9a-f]{16}$")
_TOKEN = re.compile(
    r"\(anonymous namespace\)|operator(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+ ?| [\w :*&]+)|->|[<>(){} ]|\w+|."
)
_TRAIT_METHOD = re.compile(r"<(?:(?:&(?:mut )?)?(\w+(?:::\w+)+)|.*? as (\w+(?:::\w+)+))")
_MODULE_PROCEDURE = re.compile(rb"__([a-z][a-z\d_]*)_MOD_(\w+)")
_QUALIFIERS = re.compile(r"(?: (?:const|volatile|&&|&|noexcept))+(?=$|::)")


@functools.cache
def _demangler() -> Callable[[bytes], bytes | None]:
    import ctypes

    call = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    call.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def run(name: bytes) -> bytes | None:
        pointer = ctypes.c_void_p(call(name, None, None, None))
        try:
            return ctypes.string_at(pointer) if pointer else None
        finally:
            free(pointer)

    return run


def demangle(symbol: bytes) -> str:
    if procedure := _MODULE_PROCEDURE.fullmatch(symbol):
        return b"::".join(procedure.groups()).decode()
    if symbol.startswith(b"_R"):
        return rust.demangle_v0(symbol.decode(errors="replace"))
    # LLVM marks the copies that it makes across units with a suffix.
    plain = _demangler()(symbol.partition(b".llvm.")[0]) if symbol.startswith(b"_Z") else None
    return rust.unescape_legacy((plain or symbol).decode(errors="replace"))


def demangle_type(name: bytes) -> str:
    """The type that a `std::type_info` names."""
    return (_demangler()(name.removeprefix(b"*")) or name).decode(errors="replace")


def _closing_angle(text: str) -> int:
    """Where the bracket that the text starts with is closed."""
    depths = itertools.accumulate((it == "<") - (it == ">") for it in text.replace("->", "  "))
    return next((at for at, depth in enumerate(depths) if not depth), len(text))


@functools.lru_cache(maxsize=1 << 14)
def qualified(signature: str, templates: bool = True) -> str:
    """`int ns::f<int>(int) const` as `ns::f<int>`, or as `ns::f` without templates."""
    name, brackets = "", ""
    if not templates and (method := _TRAIT_METHOD.match(signature)):
        # Rust's `<Type as Trait>::method` belongs to the type, unless that is a built-in one.
        signature = (method[1] or method[2]) + signature[_closing_angle(signature) + 1 :]
    for token in _TOKEN.findall(_QUALIFIERS.sub("", _NOISE.sub("", signature))):
        if token in "<({":
            brackets += token
        outermost = brackets[:1]
        if token in ">)}":
            brackets = brackets[:-1]
        if token == " " and not outermost:
            name = ""
        elif outermost != "(" and (templates or outermost != "<"):
            name += token
    return name.lstrip("*&").rstrip() or signature


def is_named(signature: str, wanted: str) -> bool:
    """Whether a function breakpoint on `wanted`, which may leave out namespaces, means this function."""
    name = qualified(signature, "<" in wanted).replace(" ", "")
    tail = qualified(wanted).replace(" ", "")
    if not f"::{name}".endswith(tail if tail.startswith("::") else f"::{tail}"):
        return False
    parameters = wanted[wanted.find(tail) + len(tail) :].replace(" ", "") if tail in wanted else ""
    return parameters in signature.replace(" ", "")


def words(wanted: str) -> list[str]:
    """The parts of a name that stand as they are in its mangled symbol."""
    found = re.findall(r"\w+", qualified(wanted, False).partition("operator")[0])
    return [word for word in found if word not in ("std", "anonymous", "namespace")] or ["operator"]
