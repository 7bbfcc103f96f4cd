"""A step by one machine instruction."""

from dap_proxy.stepping.traps import Traps
from dap_proxy.target.events import Interrupted, NextEvent, Stop
from dap_proxy.target.target import Target


async def step_instruction(target: Target, trap: Traps, tid: int, kind: str, next_event: NextEvent) -> Stop:
    await target.native.halt()
    registers = await target.native.registers(tid)
    instruction = (await target.native.disassemble(registers["rip"], 1))[0]
    is_long = "syscall" in instruction.text or (
        kind == "over" and "call" in instruction.text.partition("0x")[0]
    )
    if not is_long:
        await target.native.step_instruction(tid)
        if not any(halt.tid == tid for halt in target.native.halts):
            return Stop("step", tid)
    trap.arm(tid, 0)
    await trap.keep(instruction.address + instruction.size, registers["rsp"])
    try:
        await next_event(tid, 0)
    except Interrupted as interrupted:
        return interrupted.stop
    return Stop("step", tid)
