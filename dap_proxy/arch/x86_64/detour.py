"""Makes room for a jump in the middle of a function, by moving the instructions that it covers."""

import struct
from collections.abc import Iterator, Sequence

from attrs import frozen
from iced_x86 import Code, Decoder, Encoder, FlowControl, Instruction, MemoryOperand, OpKind, Register

from dap_proxy.arch.filters import Immovable, Read

JUMP_BYTES = 5
# How far generated code may lie from the code that it stands in for, and from that code's data.
REACH = 1 << 30
_FALLS_THROUGH = (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH)
_LEAVES = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.RETURN)
_IMMEDIATES = (OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64, OpKind.IMMEDIATE64)
_TABLE_BYTES = 16 << 10


def encode(instruction: Instruction, address: int = 0) -> bytes:
    encoder = Encoder(64)
    try:
        encoder.encode(instruction, address)
    except ValueError as error:
        raise Immovable from error
    return encoder.take_buffer()


def jump(source: int, target: int) -> bytes:
    return encode(Instruction.create_branch(Code.JMP_REL32_64, target), source)


def _addresses_in(instruction: Instruction) -> Iterator[int]:
    for operand in range(instruction.op_count):
        if instruction.op_kind(operand) == OpKind.MEMORY:
            yield instruction.memory_displacement
        elif instruction.op_kind(operand) in _IMMEDIATES:
            yield instruction.immediate(operand)


def _table_targets(instructions: list[Instruction], parts: Sequence[range], read: Read) -> Iterator[int]:
    """Any address that the function mentions may be that of a jump table, relative or absolute."""
    for table in {address for each in instructions for address in _addresses_in(each)}:
        if any(table in part for part in parts) and table != parts[0].start:
            # A computed goto may add anything to the address of a label.
            raise Immovable
        data = read(table, _TABLE_BYTES)
        for layout, base in (("<i", table), ("<Q", 0)):
            for (entry,) in struct.iter_unpack(layout, data[: len(data) & -8]):
                if any(base + entry in part for part in parts):
                    yield base + entry
                elif base:
                    break


@frozen
class Detour:
    """The instructions from a site on, up to the first boundary after the jump."""

    instructions: tuple[Instruction, ...]

    @classmethod
    def at(cls, site: int, parts: Sequence[range], read: Read) -> "Detour":
        """`parts` are the hot and the cold code of the function. Nothing in them may lead behind the jump."""
        everything = [
            each for part in parts for each in Decoder(64, read(part.start, len(part)), ip=part.start)
        ]
        covered = tuple(each for each in everything if site <= each.ip < site + JUMP_BYTES)
        if not covered or covered[0].ip != site or any(each.is_invalid for each in everything):
            raise Immovable
        *first, last = covered
        # So no call returns into the middle, and no landing pad lies there: one follows a jump or a call.
        is_straight = all(each.flow_control in _FALLS_THROUGH for each in first)
        can_end = last.flow_control in (*_FALLS_THROUGH, *_LEAVES) or last.is_call_near
        targets = {each.near_branch_target for each in everything}
        if any(each.flow_control == FlowControl.INDIRECT_BRANCH for each in everything) and first:
            targets.update(_table_targets(everything, parts, read))
        if not (is_straight and can_end) or last.next_ip < site + JUMP_BYTES:
            raise Immovable
        if targets.intersection(each.ip for each in covered[1:]):
            raise Immovable
        return cls(covered)

    @property
    def span(self) -> range:
        return range(self.instructions[0].ip, self.instructions[-1].next_ip)

    def moved(self, address: int) -> Iterator[tuple[bytes, int, int]]:
        for original in self.instructions:
            instruction = original.copy()
            if original.is_call_near:
                # The callee returns to the function itself, so unwinders and exceptions never meet this code.
                push = Instruction.create_mem(Code.PUSH_RM64, MemoryOperand(Register.RIP, displ=address + 11))
                yield encode(push, address), original.ip, 0
                back = original.next_ip.to_bytes(8, "little")
                yield jump(address + 6, original.near_branch_target) + back, original.ip, 8
                return
            instruction.as_near_branch()
            code = encode(instruction, address)
            yield code, original.ip, 0
            address += len(code)
        yield jump(address, self.span.stop), self.span.stop, 0
