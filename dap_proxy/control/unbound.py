"""Why a native breakpoint has not bound."""

import os

from dap_proxy.control import resolving
from dap_proxy.control.image import Image
from dap_proxy.mixed.ledger import Breakpoint, Sort, Wish


def explain(image: Image, wish: Wish) -> str:
    if wish.sort is Sort.FUNCTION:
        return f"No library loaded so far has a function {wish.name}."
    if wish.sort is Sort.INSTRUCTION:
        return "No library loaded so far has code at this address."
    if any(resolving.recorded_names(image, library, wish.name) for library in image.libraries):
        return "There is no code on this line or after it."
    return f"No library loaded so far was built from {os.path.basename(wish.name)} with -g."


def title(wish: Wish) -> str:
    return f"The breakpoint at {wish.name}" + (f":{wish.number}" if wish.sort is Sort.LINE else "")


def heading(wish: Wish) -> str:
    return f"{title(wish)} never bound."


def at_exit(image: Image, breakpoint: Breakpoint) -> str | None:
    wish, status = breakpoint.wish, breakpoint.status
    if status.verified or not wish.is_native:
        return None
    return f"{heading(wish)} {status.message}\n"
