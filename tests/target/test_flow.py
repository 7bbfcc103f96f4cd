"""The decoder of lengths and jumps, against objdump, and the frames that are worked out with it."""

import re

import pytest

from dap_proxy.arch.x86_64 import epilogue, flow
from tests.harness.toolchain import run


@pytest.mark.x86_64
def test_lengths_and_jumps_are_those_of_objdump():
    """The vector maths library has SSE, AVX2 and AVX-512, and the loader has ordinary code."""
    count = 0
    for name in ("libmvec.so.1", "ld-linux-x86-64.so.2"):
        path = run("gcc", f"-print-file-name={name}").strip()
        listing = run("objdump", "--disassemble", "--section=.text", "--insn-width=16", path)
        for address, code, text in re.findall(r"(?m)^ +(\w+):\t([\w ]+?) *\t(.*)$", listing):
            found = flow.instruction(bytes.fromhex(code), int(address, 16))
            assert found.size == len(code.split()), text
            if jump := re.match(r"j\w+ +(\w+) <", text):
                assert found.successors[-1] == int(jump[1], 16), text
            count += 1
    assert count > 10_000


@pytest.mark.parametrize(
    ("code", "frames"),
    [
        # add $0x28,%rsp; pop %rbx; pop %r14; ret
        ("4883c428 5b 415e c3", [{"rbx": 0x28, "r14": 0x30, "rip": 0x38}]),
        # A loop; push %rbx; pop %rbx; pop %rbp; ret
        ("ffc8 75fc 53 5b 5d c3", [{"rbp": 0, "rip": 8}]),
        # je over ud2; sub $8,%rsp; add $16,%rsp; ret
        ("7402 0f0b 4883ec08 4883c410 c3", [{"rip": 8}]),
        # With a frame pointer: leave; ret, and mov %rbp,%rsp; pop %rbp; ret
        ("c9 c3", []),
        ("4889ec 5d c3", []),
        # An endless loop
        ("ebfe", []),
    ],
)
def test_a_frame_from_its_way_to_a_return(code, frames):
    data = bytes.fromhex(code)

    assert [it.saved for it in epilogue.returns(lambda at, size: data[at : at + size], 0)] == frames
