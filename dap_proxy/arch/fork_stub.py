"""The code that `fork` returns through, in which a new child waits until the proxy traces it."""

from dap_proxy.arch import encoding
from dap_proxy.arch.assembler import Expression, duration, system_call, value, when
from dap_proxy.arch.cpu import Syscall

PR_SET_PTRACER = 0x59616D61
# A child that nobody comes for goes on after this.
_WAIT_MILLISECONDS = 5000


def code(back: int, tracer: int, waits: bool = True) -> bytes:
    """`back` is the true return address. `tracer` is the process that Yama is told to admit, or 0."""
    admit = [system_call(Syscall.PRCTL, PR_SET_PTRACER, tracer)] if tracer else []
    wait = [*admit, system_call(Syscall.NANOSLEEP, duration(_WAIT_MILLISECONDS * waits), 0), value(0)]
    # The parent keeps its result.
    return when(Expression(encoding.RESULT_AS_INT), otherwise=wait).code + encoding.return_to(back)
