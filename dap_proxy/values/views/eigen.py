"""Eigen's dense matrices, arrays and tensors, and the expressions that have direct access to their memory."""

import math
import re
from typing import NamedTuple

from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.values import dtypes, rows
from dap_proxy.values.arrays import Array, row_major
from dap_proxy.values.view import Shown, Subject

_SCALAR = r"(?:[^<>]|<[^<>]*>)+?"
_PLAIN = re.compile(rf"Eigen::(?:Matrix|Array)<{_SCALAR}, (-?\d+), (-?\d+), (\d+), -?\d+, -?\d+>")
_TENSOR = re.compile(rf"Eigen::Tensor<{_SCALAR}, (\d+)(?:, (\d+))?(?:, [a-z ]+)? ?>")
_FIXED = re.compile(r"variable_if_dynamic<[\w ]+, (\d+)>")
_ROW_MAJOR = 1


class _Axis(NamedTuple):
    length: int
    stride: int
    # Whether its type says that the length is 1.
    is_unit: bool = False


class _Dense(NamedTuple):
    # The pointer to the first element, or the array of all.
    data: Value
    axes: list[_Axis]


async def _count(subject: Subject, member: Value) -> tuple[int, bool]:
    """Such a member holds a number, unless its type has one. Also gives whether the type's is 1."""
    fixed = _FIXED.search("".join(member.layout[:1]))
    found = int(fixed[1]) if fixed else (await subject.member("m_value", member)).plain
    if not isinstance(found, int):
        raise UserError("Part of it is optimized out.")
    return found, bool(fixed) and found == 1


async def _owning(subject: Subject, plain: re.Match[str]) -> _Dense:
    storage = await subject.members(await subject.member("m_storage"))
    data = storage["m_data"]
    if data.pointer is None:
        data = await subject.member("array", data)
    declared = zip(("m_rows", "m_cols"), plain.groups(), strict=False)
    shape = [int(storage[name].plain or 0) if name in storage else int(size) for name, size in declared]
    strides = [shape[1], 1] if int(plain[3]) & _ROW_MAJOR else [1, shape[0]]
    return _Dense(data, [_Axis(shape[at], strides[at], plain[at + 1] == "1") for at in (0, 1)])


async def _mapped(subject: Subject, plain: re.Match[str]) -> _Dense | None:
    """A `Map` or a `Ref` has strides of its own, and a block those of what it is part of."""
    members = await subject.members()
    if "m_data" not in members:
        return None
    counts = [await _count(subject, members[name]) for name in ("m_rows", "m_cols")]
    if "m_stride" in members:
        steps, is_row_major = await subject.members(members["m_stride"]), bool(int(plain[3]) & _ROW_MAJOR)
        inner, outer = [(await _count(subject, steps[name]))[0] for name in ("m_inner", "m_outer")]
        inner = inner or 1
        outer = outer or inner * counts[is_row_major][0]
        strides = [outer, inner] if is_row_major else [inner, outer]
    elif "m_xpr" in members and (whole := await _matrix(subject.part(members["m_xpr"]))):
        strides = [axis.stride for axis in whole.axes]
    else:
        return None
    return _Dense(members["m_data"], [_Axis(counts[at][0], strides[at], counts[at][1]) for at in (0, 1)])


async def _matrix(subject: Subject) -> _Dense | None:
    plain = _PLAIN.search("".join(subject.value.layout[:1]))
    if not plain:
        return None
    if not plain.start():
        return await _owning(subject, plain)
    if subject.is_a(r"Eigen::(Map|Ref|(Vector)?Block)<.*>"):
        return await _mapped(subject, plain)
    if subject.is_a(r"Eigen::(Array|Matrix)Wrapper<.*>"):
        return await _matrix(subject.part(await subject.member("m_expression")))
    if subject.is_a(r"Eigen::Transpose<.*>"):
        found = await _matrix(subject.part(await subject.member("m_matrix")))
        return found and _Dense(found.data, found.axes[::-1])
    return None


async def _tensor(subject: Subject) -> _Dense | None:
    kind = _TENSOR.search(subject.value.layout[0]) if subject.is_a(r"Eigen::Tensor(Map)?<.*>") else None
    if not kind:
        return None
    members = await subject.members(None if kind.start() else await subject.member("m_storage"))
    rank, sizes = int(kind[1]), members["m_dimensions"]
    index = dtypes.named(f"int{8 * sizes.size // max(rank, 1)}")
    if not (rank and index and sizes.address):
        return None
    shape = index.decode(subject.context.memory.read(sizes.address, sizes.size))
    is_row_major = int(kind[2] or 0) & _ROW_MAJOR
    strides = row_major(shape) if is_row_major else [math.prod(shape[:at]) for at in range(rank)]
    return _Dense(members["m_data"], [*map(_Axis, shape, strides)])


async def show(subject: Subject) -> Shown | None:
    found = (await _matrix(subject) or await _tensor(subject)) if subject.is_a(r"Eigen::.*") else None
    if not found or not found.data.dtype:
        return None
    # A vector has one axis, as it has in Python.
    axes = [axis for axis in found.axes if not axis.is_unit] or found.axes[:1]
    shape, strides, _ = zip(*axes, strict=True)
    if min(shape) < 0:
        raise UserError("Not a valid matrix.")
    array = Array(found.data.dtype, shape, strides, "cpu", found.data.pointer or found.data.data)
    return rows.of_memory(subject.context, array)
