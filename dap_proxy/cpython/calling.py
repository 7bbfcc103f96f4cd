"""What generated code needs to know of CPython to call Python, and to be called by it."""

from dap_proxy.cpython.layout import Layout

# In any object, and in its type.
TYPE, VECTORCALL_OFFSET = 8, 56
# In a PyCFunctionObject, and the size of the PyMethodDef that it points to.
DEFINITION, DEFINITION_SIZE = 16, 32
# Flags of a PyMethodDef.
VARARGS, FASTCALL_WITH_KEYWORDS = 0x1, 0x82
# In a bytes object.
BYTES_SIZE, BYTES_DATA = 16, 32
# From `c_tracefunc` to `c_traceobj`, in a thread state.
TRACER_TO_ARGUMENT = 16
# In a thread state, from `next` to `prev`.
NEXT_TO_PREVIOUS = -8
# Bits of a thread state's `eval_breaker`, from 3.13.
SIGNALS_AND_CALLS_PENDING = 0b110
FILE_INPUT = 257


def room_per_frame(layout: Layout) -> int:
    """What to add to a thread's recursion counter to allow one more frame. 3.10 counts the other way."""
    return -1 if layout.minor == 10 else 1


def use_tracing(layout: Layout) -> int:
    """The value of a CFrame's flag that switches tracing on."""
    return 1 if layout.minor == 10 else 255
