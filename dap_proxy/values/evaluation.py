"""An expression, in the language of its frame."""

from dap_proxy.errors import UserError
from dap_proxy.symbols.cython import SUFFIXES
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.values import bridge, native, python
from dap_proxy.values.tree import Context, Variable


def is_cython(frame: NativeFrame) -> bool:
    return bool(frame.location and frame.location.path.endswith(SUFFIXES))


async def evaluate(context: Context, frame: Frame | None, text: str, purpose: str) -> Variable:
    """`purpose` is DAP's `context`."""
    if isinstance(frame, NativeFrame):
        if purpose != "hover" and (code := bridge.after_prefix(text)):
            return await bridge.evaluate(context, frame, code, purpose)
        # Over a declaration `T *name`, VS Code takes the star for part of the expression.
        text = text.lstrip("*&") if purpose == "hover" else text
        return await native.evaluate(context, frame, text, purpose)
    if frame is not None and not isinstance(frame, PythonFrame):
        raise UserError("This frame has ended, and its variables are gone. Select another.")
    return await python.evaluate(context, frame, text, purpose)
