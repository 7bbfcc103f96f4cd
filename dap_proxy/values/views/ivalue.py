"""`c10::IValue` and `c10::List`. Releases renumber the tags, so their names come from the debugger."""

import struct
from collections.abc import Sequence

import attrs

from dap_proxy.cpython.reader import Corrupt
from dap_proxy.errors import UserError
from dap_proxy.values import probes, torch_tensor
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject, number
from dap_proxy.values.views import sequence

_NAME, _SIZE = "c10::IValue", 16
_NUMBERS = {"Int": "<q", "UInt": "<Q", "Double": "<d", "Bool": "<?"}
_HOLDERS = {
    "String": "c10::ivalue::ConstantString",
    "ComplexDouble": "c10::ivalue::ComplexHolder",
    "GenericList": "c10::detail::ListImpl",
    "Tuple": "c10::ivalue::Tuple",
}
_MOST_TEXT, _MOST_DEPTH = 2000, 4


async def show(subject: Subject, depth: int = 0) -> Shown | None:
    if subject.is_a(r"c10::List<.*>"):
        (pointer,) = await subject.unpack("<Q")
        if probes.dynamic_type(subject.context, pointer) != _HOLDERS["GenericList"]:
            raise UserError("Not a valid List.")
        return await _sequence(subject, pointer + torch_tensor.HEADER, "GenericList", depth)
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
    return await _sequence(subject, body, tag, depth)


async def _sequence(subject: Subject, body: int, tag: str, depth: int) -> Shown:
    (data, length), library = _span(subject.context, body, tag), subject.library

    def items(depth: int) -> sequence.Items:
        async def page(context: Context, indices: range) -> Sequence[Shown]:
            found = []
            for address in (data + at * _SIZE for at in indices):
                value = library and await context.inspector.value_at(library, _NAME, address)
                shown = await show(Subject(context, value, library), depth) if value else None
                found.append(shown or Shown("<no debug information>"))
            return found

        return page

    pages = sequence.Pages(items(0), length)
    if depth == (_MOST_DEPTH if subject.context.is_whole else 1):
        return Shown(f"{tag} of {length}", pages, length)
    shown = await sequence.show(subject.context, items(depth + 1), length, tag == "Tuple")
    return attrs.evolve(shown, contents=pages)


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
