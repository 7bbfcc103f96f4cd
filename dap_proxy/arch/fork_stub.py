"""The code that `fork` returns through, in which a new child waits until the proxy traces it."""

import struct

from dap_proxy.arch.assembler import Expression, system_call, value, when
from dap_proxy.arch.cpu import Syscall

PR_SET_PTRACER = 0x59616D61
# A child that nobody comes for goes on after this.
_WAIT_MILLISECONDS = 5000


def code(back: int, tracer: int) -> bytes:
    """`back` is the true return address. `tracer` is the process that Yama is told to admit, or 0."""
    admit = [system_call(Syscall.PRCTL, PR_SET_PTRACER, tracer)] if tracer else []
    wait = [*admit, system_call(Syscall.POLL, 0, 0, _WAIT_MILLISECONDS), value(0)]
    result = Expression(b"\x48\x98")  # cdqe
    # The parent's result stays in rax. Then: jmp [rip]
    return when(result, otherwise=wait).code + b"\xff\x25" + struct.pack("<iQ", 0, back)
