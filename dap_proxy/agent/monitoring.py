"""Starts pydevd's use of `sys.monitoring`, from Python 3.12, with two faults mended."""

import contextlib
import sys
from types import CodeType
from typing import Any


class _ByFile(dict[Any, Any]):
    """Code objects from different files are equal if their text and lines are."""

    def get(self, code: CodeType, default: Any = None) -> Any:
        return super().get((code.co_filename, code))

    def __setitem__(self, code: CodeType, value: Any) -> None:
        super().__setitem__((code.co_filename, code), value)


def start(start_monitoring: Any) -> None:
    inner: Any = sys.modules[start_monitoring.__module__]
    # A program under `debugpy --listen` may have brought the compiled copy.
    with contextlib.suppress(TypeError, AttributeError):
        inner._code_to_func_code_info_cache = _ByFile()
        # It takes the main thread for dead while that runs `atexit` handlers.
        inner.ThreadInfo.is_thread_alive = lambda _: True
    start_monitoring(all_threads=True)
