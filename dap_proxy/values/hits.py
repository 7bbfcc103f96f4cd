"""The conditions and the log messages of native breakpoints, where they need Python or a view."""

import ast
import contextlib

from dap_proxy.inspection.expressions import after_prefix, is_cython
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.values import bridge, cython, evaluation, native
from dap_proxy.values.tree import Context


async def holds(context: Context, frame: NativeFrame, condition: str) -> bool:
    """For `py CONDITION`, and for a condition in a .pyx file."""
    code = after_prefix(condition)
    if code is None:
        return await cython.holds(context, frame, condition)
    return (await bridge.evaluate(context, frame, f"not ({code}\n)", "watch")).text == "False"


async def text(context: Context, frame: NativeFrame, expression: str) -> str:
    """The line that a watch would have, but a string without its quotes."""
    if after_prefix(expression) is None and not is_cython(frame):
        value = await context.inspector.evaluate(frame, expression, True)
        if isinstance(value.plain, str):
            return value.plain
        return (await native.present(context, native.origin_of(frame), value)).text
    line = (await evaluation.evaluate(context, frame, expression, "watch")).text
    with contextlib.suppress(SyntaxError, ValueError):
        if line.startswith(("'", '"')):
            return str(ast.literal_eval(line))
    return line
