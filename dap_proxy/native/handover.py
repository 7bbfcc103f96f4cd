"""Passes a halted process from the proxy's tracer to a debugger, with no instruction of its own run between.

A thread can have only one tracer, and a stop signal would show to the process's parent. So each thread is
made to wait in a system call that nothing ends, and its next debugger gives it back its registers.
"""

import contextlib
import signal

import attrs

from dap_proxy.arch import assembler, cpu, encoding
from dap_proxy.arch import ptrace as layout
from dap_proxy.arch.cpu import Syscall
from dap_proxy.arch.fork_stub import PR_SET_PTRACER
from dap_proxy.binary.unwind import Registers
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import Rewound, StopCause, StopEvent
from dap_proxy.native.tracer import Tracer
from dap_proxy.process import ptrace
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.ptrace import Request
from dap_proxy.protocol.wire import Json

# The instruction that causes one of these causes it again when it is run again.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_SIZE = len(cpu.SYSCALL_INSTRUCTION)


def _calling(instruction: int, number: Syscall, *arguments: int) -> Registers:
    values = dict(zip(cpu.SYSCALL_ARGUMENTS, arguments, strict=False))
    return {**values, cpu.SYSCALL_NUMBER: number, cpu.PC: instruction}


async def _save_vectors(tracer: Tracer, tid: int, stub: int) -> Registers:
    """Runs the first half of `encoding.syscall_stub`, and gives the registers for the second."""
    area = (await tracer.registers(tid))[cpu.SP] - assembler.STUB_FRAME
    instruction = stub + encoding.syscall_stub().index(cpu.SYSCALL_INSTRUCTION)
    registers = {encoding.SAVE_AREA: area, cpu.SP: area}
    await tracer.set_registers(tid, {**registers, cpu.PC: stub})
    while (await tracer.registers(tid))[cpu.PC] != instruction and not tracer.threads[tid].signal:
        await tracer.step_instruction(tid)
    return {} if tracer.threads[tid].signal else {**registers, cpu.PC: instruction + _SIZE}


async def give(tracer: Tracer, instruction: int, stub: int, heir: int) -> list[Json]:
    """Gives what `take` needs. `heir` is the new session's process.

    `instruction` and `stub` are `Calls.syscall_instruction` and `Calls.syscall_stub`.
    """
    await tracer.halt()
    sites, threads = set(tracer.sites), list[Json]()
    tracer.remove_all()
    # The kernel leaves the last word of the main stack unused.
    process = LiveProcess(tracer.pid)
    full_mask = process.main_stack().stop - 8
    # The parent may have got the stub only after the fork.
    tracer.write([(full_mask, b"\xff" * 8), (stub, encoding.syscall_stub())])
    for tid, thread in list(tracer.threads.items()):
        with contextlib.suppress(ProcessLookupError):
            found, details = ptrace.registers(tid), thread.signal
            registers, rewound = (
                layout.before_syscall(found | ptrace.restarting(tid, found)),
                tracer.rewound.get(tid),
            )
            if registers[cpu.PC] != found[cpu.PC]:
                rewound = Rewound(found[cpu.PC], found[cpu.RESULT], ptrace.blocked_signals(tid))
            is_due = registers[cpu.PC] in sites and not details
            is_owed = details and not (details[0] in _FAULTS and details[1] > 0)
            state = {"registers": registers, "rewound": rewound and attrs.astuple(rewound)}
            threads.append({"tid": tid, **state, "hit": is_due, "signal": details if is_owed else None})
    for at, record in enumerate(threads):
        tid, registers = record["tid"], record["registers"]
        has_vectors = stub and not process.halted_syscall(tid, registers)
        has_room = has_vectors and process.stack_room(tid, registers[cpu.SP]) > assembler.STUB_FRAME
        record["restoring"] = await _save_vectors(tracer, tid, stub) if has_room else {}
        if not at:
            # Under Yama, only an ancestor may attach unless the process names another.
            await tracer.set_registers(tid, _calling(instruction, Syscall.PRCTL, PR_SET_PTRACER, heir))
            await tracer.step_instruction(tid)
        await tracer.set_registers(tid, _calling(instruction, Syscall.RT_SIGSUSPEND, full_mask, 8))
        # It may first stop for a signal of a crash's kind that was sent to it.
        while (await tracer.registers(tid))[cpu.PC] != instruction + _SIZE:
            await tracer.go(tid, Request.TO_SYSCALL)
        record["waits_at"] = instruction
    tracer.let_go()
    return threads


async def take(native: Debugger, threads: list[Json]) -> None:
    """After the attach. Each stop that a thread had made is reported anew."""
    for record in threads:
        with contextlib.suppress(UserError):
            await _take_thread(native, **record)


async def _take_thread(
    native: Debugger,
    tid: int,
    registers: Registers,
    rewound: list[int] | None,
    hit: bool,
    signal: list[int] | None,
    waits_at: int,
    restoring: Registers,
) -> None:
    if (await native.registers(tid))[cpu.PC] - waits_at not in (0, _SIZE):
        return
    if signal:
        # Until it has left the kernel, the thread blocks the signal that it is to be given.
        await native.set_registers(tid, _calling(waits_at, Syscall.SCHED_YIELD))
        await native.step_instruction(tid)
        native.inherited_signals[tid] = signal[1], signal[2]
    if restoring:
        await native.set_registers(tid, restoring)
        await native.run_to_stop(tid)
    await native.set_registers(tid, registers)
    if rewound:
        native.note_rewound(tid, Rewound(*rewound))
    if hit or signal:
        native.report(
            StopEvent(tid, StopCause.SIGNAL, signal[0]) if signal else StopEvent(tid, StopCause.BREAKPOINT)
        )
