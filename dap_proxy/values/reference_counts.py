"""An object's `ob_refcnt` as the program has made it, without the references that showing it has added."""

import re

import attrs

from dap_proxy.native.records import Value
from dap_proxy.values.tree import Context, Variable

_FIELD = re.compile(r"ob_refcnt(_full)?$")
_IN_LINE = re.compile(r"\bob_refcnt(?:_full)? = (\w+)")


async def corrected(context: Context, value: Value, shown: Variable) -> Variable:
    """Takes the count itself, or a struct that begins with it."""
    if _FIELD.search(value.name):
        address, found = value.address, re.fullmatch(r"(\w+)", shown.text)
    else:
        address = value.address if value.pointer is None else value.pointer
        found = _IN_LINE.search(shown.text) if "_object" in value.layout else None
    held = await context.inspector.held_references(address) if address and found else 0
    # The count of an immortal object does not move.
    if not (held and found and held < int(found[1], 0) < 1 << 30):
        return shown
    count = int(found[1], 0) - held
    text = f"{count:#x}" if context.hexadecimal else str(count)
    return attrs.evolve(shown, text=shown.text[: found.start(1)] + text + shown.text[found.end(1) :])
