"""Python is traced through `sys.settrace` up to 3.11, and through `sys.monitoring` since 3.12."""

import pytest

each_engine = pytest.mark.parametrize(
    "python",
    ["3.11", "3.12", *(pytest.param(each, marks=pytest.mark.full) for each in ("3.10", "3.13", "3.15"))],
)
