"""Eigen's dense matrices and arrays, and the maps, references and blocks that have direct access to them."""

import re

from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.values import rows
from dap_proxy.values.arrays import Array
from dap_proxy.values.view import Shown, Subject

_PLAIN = re.compile(r"Eigen::(?:Matrix|Array)<(?:[^<>]|<[^<>]*>)+?, (-?\d+), (-?\d+), (\d+), -?\d+, -?\d+>")
_FIXED = re.compile(r"variable_if_dynamic<[\w ]+, (\d+)>")
_ROW_MAJOR = 1


async def _count(subject: Subject, member: Value) -> int:
    """Such a member holds a number, unless its type has one."""
    fixed = _FIXED.search("".join(member.layout[:1]))
    found = int(fixed[1]) if fixed else (await subject.member("m_value", member)).plain
    if not isinstance(found, int):
        raise UserError("Part of it is optimized out.")
    return found


async def _owning(subject: Subject, plain: re.Match[str]) -> tuple[str, int, list[int], list[int]]:
    storage = await subject.members(await subject.member("m_storage"))
    data = storage["m_data"]
    if data.pointer is None:
        data = await subject.member("array", data)
    declared = zip(("m_rows", "m_cols"), plain.groups(), strict=False)
    shape = [int(storage[name].plain or 0) if name in storage else int(size) for name, size in declared]
    strides = [shape[1], 1] if int(plain[3]) & _ROW_MAJOR else [1, shape[0]]
    return data.dtype, data.pointer or data.data, shape, strides


async def _mapped(subject: Subject, plain: re.Match[str]) -> tuple[str, int, list[int], list[int]] | None:
    members = await subject.members()
    if "m_data" not in members:
        return None
    shape = [await _count(subject, members[name]) for name in ("m_rows", "m_cols")]
    is_row_major = bool(int(plain[3]) & _ROW_MAJOR)
    if "m_stride" in members:
        steps = await subject.members(members["m_stride"])
        inner, outer = [await _count(subject, steps[name]) for name in ("m_inner", "m_outer")]
        inner = inner or 1
        outer = outer or inner * shape[is_row_major]
    elif subject.is_a(r"Eigen::(Vector)?Block<(const )?Eigen::(Matrix|Array)<[^<]*(<[^<]*)?"):
        # A block's own outer stride depends on its shape, so its matrix is asked.
        whole = await _owning(subject.part(members["m_xpr"]), plain)
        return whole[0], members["m_data"].pointer or 0, shape, whole[3]
    else:
        return None
    data = members["m_data"]
    return data.dtype, data.pointer or 0, shape, [outer, inner] if is_row_major else [inner, outer]


async def show(subject: Subject) -> Shown | None:
    is_dense = subject.is_a(r"Eigen::(Matrix|Array|Map|Ref|(Vector)?Block)<.*>")
    plain = _PLAIN.search(subject.value.layout[0]) if is_dense else None
    if not plain:
        return None
    found = await (_mapped(subject, plain) if plain.start() else _owning(subject, plain))
    if not found or not found[0]:
        return None
    dtype, data, shape, strides = found
    if min(shape) < 0:
        raise UserError("Not a valid matrix.")
    # A vector has one axis, as it has in Python.
    kept = [0] if plain[2] == "1" else [1] if plain[1] == "1" else [0, 1]
    array = Array(dtype, tuple(shape[at] for at in kept), tuple(strides[at] for at in kept), "cpu", data)
    return rows.of_memory(subject.context, array)
