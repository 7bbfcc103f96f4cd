"""`c10::IValue`. Its tags are renumbered between releases, so their names come from the debugger."""

import struct
from collections.abc import Sequence

import attrs

from dap_proxy.cpython.reader import Corrupt
from dap_proxy.errors import UserError
from dap_proxy.process.libraries import Library
from dap_proxy.values import probes
from dap_proxy.values.tree import Context, Node, Variable
from dap_proxy.values.views import torch_tensor
from dap_proxy.values.views.view import LEADING, Shown, Subject, listed, number, variable

_NAME, _SIZE = "c10::IValue", 16
_NUMBERS = {"Int": "<q", "UInt": "<Q", "Double": "<d", "Bool": "<?"}
_HOLDERS = {
    "String": "c10::ivalue::ConstantString",
    "ComplexDouble": "c10::ivalue::ComplexHolder",
    "GenericList": "c10::detail::ListImpl",
    "Tuple": "c10::ivalue::Tuple",
}
_MOST_TEXT = 2000


async def show(subject: Subject, is_item: bool = False) -> Shown | None:
    if not subject.is_a(_NAME):
        return None
    context, memory = subject.context, subject.context.memory
    tag = (await subject.member("tag")).text.rpartition("::")[2]
    if not tag.isidentifier():
        raise UserError("Not a valid IValue.")
    payload = memory.read((await subject.member("payload")).address or 0, 8)
    pointer = int.from_bytes(payload, "little")
    if tag == "None":
        return Shown("None", python={"value": None})
    if tag in _NUMBERS:
        return number(struct.unpack_from(_NUMBERS[tag], payload)[0])
    if tag == "Tensor":
        return torch_tensor.of_implementation(context, pointer)
    if tag not in _HOLDERS:
        return Shown(f"<{tag}>")
    if probes.dynamic_type(context, pointer) != _HOLDERS[tag]:
        raise UserError(f"Not a valid {tag}.")
    body = pointer + torch_tensor.HEADER
    if tag == "ComplexDouble":
        return number(complex(*struct.unpack("<dd", memory.read(body, 16))))
    if tag == "String":
        data, length = memory.words(body, 2)
        text = memory.read(data, min(length, _MOST_TEXT)).decode(errors="replace")
        return Shown(f"{text!r}...") if length > _MOST_TEXT else Shown(repr(text), python={"value": text})
    items = _Items(subject.library, *_span(context, body, tag))
    if is_item:
        return Shown(f"{tag} of {items.length}", items, items.length)
    leading = listed([each.text for each in await items.indexed(context, 0, LEADING)], items.length)
    return Shown(f"({leading[1:-1]})" if tag == "Tuple" else leading, items, items.length)


def _span(context: Context, body: int, tag: str) -> tuple[int, int]:
    """A tuple has a count of the items that follow inline, or else 0 and a vector."""
    if tag == "Tuple":
        inline, body = context.memory.integer(body), body + 8
        if inline:
            return body, inline
    start, end = context.memory.words(body, 2)
    if end < start or (end - start) % _SIZE:
        raise Corrupt(body)
    return start, (end - start) // _SIZE


@attrs.frozen
class _Items(Node):
    library: Library | None
    data: int
    length: int

    async def named(self, context: Context) -> Sequence[Variable]:
        return ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        library, found = self.library, []
        for index in range(start, min(start + count, self.length)):
            value = library and await context.inspector.value_at(library, _NAME, self.data + index * _SIZE)
            shown = await show(Subject(context, value, library), is_item=True) if value else None
            found.append(variable(f"[{index}]", _NAME, shown or Shown("<no debug information>")))
        return found
