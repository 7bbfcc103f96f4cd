"""The elements and statistics of an array that the proxy cannot read from memory, as on a GPU."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .connection import Json

# Statistics make temporary copies of this many elements on the tensor's device.
_PIECE = 1 << 22


def describe(whole: Any, index: list[int], window: list[list[int]] | None) -> Any:
    """The elements in a window of one part of it, or without a window that part's statistics."""
    if not hasattr(whole, "detach"):
        part = whole[(*index, *(slice(*each) for each in window or ()), ...)]
        return [repr(each) if part.dtype.kind in "OT" else str(each) for each in part.flat]
    part = whole.detach()[(*index, *(slice(*each) for each in window or ()), ...)]
    if window is None:
        return _statistics(part)
    found = _plain(part).reshape(-1).cpu().tolist()
    return [[each.real, each.imag] if isinstance(each, complex) else each for each in found]


def _plain(tensor: Any) -> Any:
    """Few operators take quantized tensors or floats of 8 bits."""
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def _pieces(tensor: Any) -> Any:
    if tensor.numel() <= _PIECE:
        yield _plain(tensor)
    else:
        for half in tensor.chunk(2, max(range(tensor.dim()), key=tensor.size)):
            yield from _pieces(half)


def _statistics(tensor: Any) -> Json:
    count, nan, total, ends = 0, 0, 0.0, []
    for piece in _pieces(tensor):
        nan += int(piece.isnan().sum())
        finite = piece[piece.isfinite()]
        finite = finite.abs() if finite.is_complex() else finite
        if finite.numel():
            count += finite.numel()
            # Not every device has doubles.
            total += float(finite.cpu().double().sum() if finite.is_mps else finite.double().sum())
            ends += [finite.min().item(), finite.max().item()]
    return {
        "finite": count,
        "low": min(ends, default=None),
        "high": max(ends, default=None),
        "mean": total / max(count, 1),
        "nan": nan,
        "infinite": tensor.numel() - count - nan,
    }
