"""A step by one machine instruction."""

from dap_proxy.arch import cpu
from dap_proxy.target.events import NextEvent, StepKind, Stop, StopReason
from dap_proxy.target.target import Target
from dap_proxy.target.threads import State


async def step_instruction(target: Target, tid: int, kind: StepKind, next_event: NextEvent) -> Stop:
    await target.threads.halt()
    registers = await target.native.registers(tid)
    instruction = (await target.native.disassemble(registers[cpu.PC], 1))[0]
    if not (cpu.is_syscall(instruction.text) or (kind is StepKind.OVER and cpu.is_call(instruction.text))):
        await target.threads.step_instruction(tid)
        if target.threads.state(tid) is not State.PENDING:
            return Stop(StopReason.STEP, tid)
    target.traps.tid = tid
    await target.traps.keep(instruction.address + instruction.size, registers[cpu.SP])
    event = await next_event(tid)
    return event if isinstance(event, Stop) else Stop(StopReason.STEP, tid)
