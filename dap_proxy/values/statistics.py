"""The minimum, maximum and mean of an array's finite elements, and the counts of the others."""

import cmath
import math
from collections.abc import Sequence
from typing import Any

from attrs import define

from dap_proxy.arch import tally
from dap_proxy.values.dtypes import Dtype

# A line has statistics for an array up to this many elements, until its request has read the second number.
MOST_IN_LINE = 1 << 20
MOST_IN_REQUEST = 1 << 22


@define
class Budget:
    """The elements that the lines of one request may still read."""

    left: int = MOST_IN_REQUEST

    def take(self, count: int) -> bool:
        fits = count <= min(self.left, MOST_IN_LINE)
        self.left -= count * fits
        return fits


@define
class Statistics:
    """Of complex numbers, it describes the magnitudes."""

    kind: str
    finite: int = 0
    low: Any = None
    high: Any = None
    mean: float = 0.0
    nan: int = 0
    infinite: int = 0

    def add(self, numbers: Sequence[Any], repeats: int = 1) -> None:
        if self.kind == "c":
            numbers = [math.nan if cmath.isnan(it) else math.hypot(it.real, it.imag) for it in numbers]
        total = sum(numbers)
        if not math.isfinite(total):
            finite = list(filter(math.isfinite, numbers))
            nan = sum(map(math.isnan, numbers))
            self.nan += nan * repeats
            self.infinite += (len(numbers) - len(finite) - nan) * repeats
            numbers, total = finite, sum(finite)
        if not numbers:
            return
        count = len(numbers)
        mean = total / count if math.isfinite(total) else sum(it / count for it in numbers)
        self._merge(count * repeats, min(numbers), max(numbers), mean)

    def add_floats(self, data: bytes, size: int, repeats: int) -> bool:
        """Far faster than `add`. False if that is needed after all, as for a sum that overflows."""
        try:
            found = tally.of_floats(data, size)
        except OSError:
            return False
        if not math.isfinite(found.total):
            return False
        self.nan += found.nan * repeats
        self.infinite += (found.not_finite - found.nan) * repeats
        if count := len(data) // size - found.not_finite:
            self._merge(count * repeats, found.low, found.high, found.total / count)
        return True

    def _merge(self, count: int, low: Any, high: Any, mean: float) -> None:
        self.low, self.high = (min(self.low, low), max(self.high, high)) if self.finite else (low, high)
        self.finite += count
        share = count / self.finite
        self.mean = self.mean * (1 - share) + mean * share

    def text(self, dtype: Dtype, hexadecimal: bool = False) -> str:
        parts = []
        if self.finite and self.kind == "c":
            parts = [f"min|z|={self.low:.6g}", f"max|z|={self.high:.6g}", f"mean|z|={self.mean:.6g}"]
        elif self.finite:
            low, high = (dtype.text(it, hexadecimal) for it in (self.low, self.high))
            parts = [f"min={low}", f"max={high}", f"mean={self.mean:.6g}"]
        return " ".join(parts + [f"nan={self.nan}", f"inf={self.infinite}"] * (self.kind in "fc"))
