"""Whether a source file is Python or native code."""

import ast
import os
import re
import warnings

from dap_proxy.agent.rules import is_template

_PYTHON_SUFFIX = re.compile(r"\.py[wi]?$")
_NATIVE_SUFFIX = re.compile(
    r"\.([chit](c|cc|pp|xx|\+\+)m?|c|h|hh|inc|inl|cu|cuh|hip|rs|pyx|pxi|pxd|s|asm|m|mm|i|src|def"
    r"|f|for|f77|f90|f95|f03|f08|zig|go|d)$",
    re.IGNORECASE,
)
_MOST_BYTES = 1 << 20


def is_python_file(path: str) -> bool:
    """Where the suffix does not tell, the text does. A file that cannot be read is left to the agent."""
    if _PYTHON_SUFFIX.search(path) or _NATIVE_SUFFIX.search(path):
        return bool(_PYTHON_SUFFIX.search(path))
    if is_template(path):
        return True
    try:
        # Opening a pipe would wait for ever.
        if not os.path.isfile(path):
            return True
        with open(path, "rb") as file, warnings.catch_warnings():
            text = file.read(_MOST_BYTES)
            if re.match(rb"#!.*\b(python|uv run)", text):
                return True
            warnings.simplefilter("ignore")
            # To Python, a header of nothing but preprocessor lines is all comments.
            return bool(ast.parse(text).body) or not re.search(rb"(?m)^#\s*(include|define|pragma)\b", text)
    except OSError:
        return True
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return False
