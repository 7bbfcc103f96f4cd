"""Tells a generator's start and suspensions apart, which `sys.settrace` reports as calls and returns."""

from types import FrameType

GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x200
# Opcodes of 3.10 and 3.11.
_YIELD_FROM, _YIELD_VALUE, _RESUME = 72, 86, 151


def is_first_resume(frame: FrameType) -> bool:
    code, at = frame.f_code, frame.f_lasti
    return bool(code.co_flags & (GENERATOR | COROUTINE)) and (
        at < 0 or code.co_code[at : at + 2] == bytes([_RESUME, 0])
    )


def awaits(frame: FrameType, value: object) -> bool:
    """Whether a "return" of this value from an asynchronous generator is only an `await`."""
    code, at = frame.f_code, frame.f_lasti
    if not code.co_flags & ASYNC_GENERATOR or type(value).__name__ == "async_generator_wrapped_value":
        return False
    # 3.10 steps back, to run its instruction again.
    return code.co_code[at] == _YIELD_VALUE or code.co_code[at + 2 : at + 3] == bytes([_YIELD_FROM])
