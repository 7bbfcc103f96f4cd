"""C++ exception objects, as the Itanium ABI lays them out."""

from dap_proxy.arch.assembler import value
from dap_proxy.binary import rtti
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.process.memory import Memory
from dap_proxy.target.target import Target

# In the header that precedes a thrown object: back from the object, and back from the unwinder's record.
_RECORD, _TYPE, _CAUGHT_AS = 32, 112, 40
_HEADER = 80
# The last letter of the record's class, for an exception that `std::rethrow_exception` has thrown again.
_DEPENDENT = 1


def type_name(memory: Memory, type_info: int) -> str:
    return rtti.in_memory(memory).name(type_info)


def bases(memory: Memory, type_info: int) -> dict[str, int | None]:
    return rtti.in_memory(memory).offsets(type_info)


def thrown_object(memory: Memory, record: int) -> int:
    """From the unwinder's record of an exception."""
    return memory.integer(record - _HEADER) if memory.integer(record, 1) == _DEPENDENT else record + _RECORD


def was_thrown(memory: Memory, thrown: int) -> bool:
    """False for an object that `std::make_exception_ptr` has made."""
    return bool(memory.integer(thrown - _CAUGHT_AS))


async def what(target: Target, tid: int, thrown: int, type_info: int) -> str:
    """Empty for a type that has no `what()`."""
    process = target.process
    offset = bases(process, type_info).get("std::exception")
    if offset is None:
        return ""
    try:
        function = process.integer(process.integer(thrown + offset) + 16)
        text = await target.calls.result_of(tid, value(function)(thrown + offset))
        return process.c_string(text).decode(errors="replace")
    except Ended:
        raise
    except UserError:
        return ""


async def being_handled(target: Target, tid: int, get_globals: int) -> tuple[str, str] | None:
    """The type and `what()` of the thread's current exception. `get_globals` is `__cxa_get_globals`."""
    process = target.process
    header = process.integer(await target.calls.result_of(tid, value(get_globals)()))
    if not header:
        return None
    thrown = thrown_object(process, header + _HEADER)
    type_info = process.integer(thrown - _TYPE)
    return type_name(process, type_info), await what(target, tid, thrown, type_info)
