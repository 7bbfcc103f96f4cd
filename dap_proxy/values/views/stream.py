"""The streams of libstdc++ and libc++. Debug information only declares them, so they are read by layout."""

from dap_proxy.errors import UserError
from dap_proxy.native.inside.texts import quoted
from dap_proxy.values import probes
from dap_proxy.values.view import Shown, Subject

_STREAM = r"std::(__\w+::)?(basic_(i|o|io)?(string|f)?stream<char(,.*)?>|(i|o|io)?(string|f)?stream)"
# Where `std::basic_ios` has its buffer, and the buffer its six pointers: in libstdc++, and in libc++.
_BUFFER, _POINTERS = (232, 40), (8, 16)
_HIGH_MARK = 88
_MOST_TEXT, _MOST_WHOLE_TEXT = 4000, 1 << 22


async def show(subject: Subject) -> Shown | None:
    if not subject.is_a(_STREAM):
        return None
    context, memory, address = subject.context, subject.context.memory, subject.address
    if not probes.dynamic_type(context, address):
        raise UserError("Not a valid stream.")
    is_libcxx = "::__1::" in subject.value.layout[0]
    # The table of virtual functions has the distance to the virtual base.
    base = address + memory.integer(memory.integer(address) - 24, signed=True)
    buffer = memory.integer(base + _BUFFER[is_libcxx])
    kind = probes.dynamic_type(context, buffer)
    if "basic_stringbuf<" not in kind:
        return Shown(f"stream on {kind.partition('<')[0] or 'no buffer'}")
    get_start, _, get_end, start, end, _ = memory.words(buffer + _POINTERS[is_libcxx], 6)
    # After a seek, the text goes on beyond the place of the next write.
    high_mark = memory.integer(buffer + _HIGH_MARK) if is_libcxx else get_end
    start, end = (start, max(end, high_mark)) if start else (get_start, get_end)
    if end < start:
        raise UserError("Not a valid stream.")
    text = (
        memory.read(start, min(end - start, _MOST_WHOLE_TEXT)).decode(errors="surrogateescape")
        if end > start
        else ""
    )
    python = {"value": text} if end - start <= _MOST_WHOLE_TEXT else None
    return Shown(quoted(text, None if context.is_whole else _MOST_TEXT), python=python, memory=start or None)
