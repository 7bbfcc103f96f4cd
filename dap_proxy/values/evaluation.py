"""An expression, in the language of its frame."""

from dap_proxy.errors import UserError
from dap_proxy.inspection.expressions import after_prefix, is_cython
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.values import bridge, cython, native, python
from dap_proxy.values.tree import Context, Variable


async def evaluate(context: Context, frame: Frame | None, text: str, purpose: str) -> Variable:
    """`purpose` is DAP's `context`."""
    if isinstance(frame, NativeFrame):
        if purpose != "hover" and (code := after_prefix(text)):
            return await bridge.evaluate(context, frame, code, purpose)
        # Over a declaration `T *name`, VS Code takes the star for part of the expression.
        text = text.lstrip("*&") if purpose == "hover" else text
        return await (cython.evaluate if is_cython(frame) else native.evaluate)(context, frame, text, purpose)
    if frame is not None and not isinstance(frame, PythonFrame):
        raise UserError("This frame has ended, and its variables are gone. Select another.")
    return await python.evaluate(context, frame, text, purpose)
