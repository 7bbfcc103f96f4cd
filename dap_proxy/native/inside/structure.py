"""The children of a value, and the numbers that it is an array of."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from . import standard
from .datum import Contents, Datum, Form, Shape

_STRUCT_DTYPES = {
    r"c10::Half|__half|Eigen::half": "float16",
    r"c10::BFloat16|__nv_bfloat16|Eigen::bfloat16": "bfloat16",
    r"c10::Float8_e5m2": "float8_e5m2",
    r"c10::Float8_e4m3fn": "float8_e4m3fn",
    r"(std::(__1::)?|c10::)complex<float>|(_Complex|complex) float": "complex64",
    r"(std::(__1::)?|c10::)complex<double>|(_Complex|complex) double": "complex128",
}
_DTYPES = re.compile("|".join(f"(?P<{name}>{pattern})" for pattern, name in _STRUCT_DTYPES.items()))


def _is_library_type(datum: Datum) -> bool:
    name = standard.family(datum.tag)
    return bool(standard.form_of(datum.tag)) or name in (*standard.POINTERS, "optional", "basic_string")


def members(
    datum: Datum, hiding: frozenset[str] = frozenset(), seen: set[object] | None = None
) -> Iterator[tuple[str, Datum, bool]]:
    """Those of its bases too, each with whether its name can stand in an expression.

    A member that a derived class hides is named with its class. A base that is a container stays whole.
    """
    fields, seen = list(datum.fields()), set() if seen is None else seen
    own = frozenset(field.name for field in fields if field.name and not field.is_base)
    for name, value, is_base in fields:
        if is_base and _is_library_type(value):
            yield f"[std::{standard.family(value.tag)}]", value, False
        elif is_base or not name:
            # A virtual base is reached once through each class that derives from it.
            place = (value.tag, value.address) if is_base and value.address else object()
            if place not in seen:
                seen.add(place)
                yield from members(value, hiding | own, seen)
        else:
            yield f"{datum.tag}::{name}" if name in hiding else name, value, True


def contents(datum: Datum) -> Contents | None:
    """A class that adds no member to the container that it derives from has that container's."""
    found = standard.contents(datum)
    if found is None and datum.shape is Shape.STRUCT:
        first = list(itertools.islice(members(datum), 2))
        if len(first) == 1 and not first[0][2]:
            return standard.contents(first[0][1])
    return found


def has_only_members(datum: Datum) -> bool:
    return datum.shape is Shape.STRUCT and standard.string(datum, 1) is None and contents(datum) is None


def dtype(datum: Datum) -> str:
    """NumPy's name for the type, if it is a number."""
    bits = 8 * datum.size
    if datum.shape is Shape.FLOAT:
        return "" if bits > 64 else "bfloat16" if "bf16" in datum.tag else f"float{bits}"
    if datum.shape is Shape.INTEGER and bits <= 64:
        return f"{'' if datum.is_signed() else 'u'}int{bits}"
    if datum.shape is Shape.BOOL and bits == 8:
        return "bool"
    match = _DTYPES.fullmatch(datum.tag)
    return (match and match.lastgroup) or ""


def numbers(datum: Datum, held: Contents | None) -> dict[str, Any]:
    """The fields of `native.records.Value` for a number, or a pointer to or an array of numbers."""
    if datum.shape is Shape.POINTER:
        first = datum.element(0)
        return {"dtype": dtype(first)} if first else {}
    axes: list[tuple[int, int]] = []
    while held and held.form is Form.SEQUENCE and held.is_strided and held.length:
        datum, *second = (item for _, item in itertools.islice(held.items(0), 2))
        start, following = datum.address, second[0].address if second else None
        if start is None:
            return {}
        axes.append((held.length, datum.size if following is None else following - start))
        is_nested = datum.shape is Shape.ARRAY or standard.family(datum.tag) == "array"
        held = standard.contents(datum) if is_nested else None
    name = dtype(datum)
    return {"dtype": name, "data": datum.address, "axes": axes} if name and axes else {"dtype": name}
