"""Compiled expressions, run in this process and compared with Python's arithmetic."""

import ctypes
import mmap
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dap_proxy.arch.assembler import function, local_variables, repeat, returns, value, when

WORD = 2**64
words = st.integers(0, WORD - 1)


def run(code, *arguments):
    with mmap.mmap(-1, len(code), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) as memory:
        memory.write(code)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        return ctypes.CFUNCTYPE(*[ctypes.c_uint64] * (len(arguments) + 1))(address)(*arguments)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((f"__{name}__", getattr(operator, f"__{name}__")) for name in ("add", "sub", "and", "or", "xor")),
        ("equals", operator.eq),
        ("differs", operator.ne),
        ("below", operator.lt),
    ],
)
@settings(derandomize=True, max_examples=20, deadline=None)
@given(left=words, right=words)
def test_operators(name, expected, left, right):
    first, second = local_variables(2)

    for operand in (second, right):
        code = function(2, returns(getattr(first, name)(operand)))
        assert run(code, left, right) == expected(left, right) % WORD


def test_loops_branches_and_memory():
    text, count, evens, odds = local_variables(4)
    code = function(
        2,
        evens.set(0),
        odds.set(0),
        repeat(
            count,
            count.set(count - 1),
            when((text + count).at(size=1) & 1, odds.set(odds + 1), otherwise=[evens.set(evens + 1)]),
            (text + count).at(size=1).set(ord("x")),
        ),
        returns(evens << 8 | odds),
    )
    buffer = ctypes.create_string_buffer(b"124689")

    assert run(code, ctypes.addressof(buffer), 5) == 0x401
    assert buffer.value == b"xxxxx9"


def test_nested_calls_pass_six_arguments_and_text():
    libc = ctypes.CDLL(None)
    snprintf, strlen = (value(ctypes.cast(it, ctypes.c_void_p).value) for it in (libc.snprintf, libc.strlen))
    (out,) = local_variables(1)
    code = function(1, returns(snprintf(out, 32, b"%s %ld %ld", b"text", strlen(b"seven.."), -1).as_int()))
    buffer = ctypes.create_string_buffer(32)

    assert run(code, ctypes.addressof(buffer)) == 9
    assert buffer.value == b"text 7 -1"
