"""Objects read from memory, against the child's own repr."""

import pickle
import re
from collections.abc import Iterator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dap_proxy.cpython.interpreter import Patch
from dap_proxy.cpython.objects import Description
from tests.cpython.test_child import Child
from tests.harness.toolchain import VERSIONS

SERVER = """
    import collections, pickle
    class Plain:
        def __init__(self, **attributes):
            for name, value in attributes.items():
                setattr(self, name, value)
    class Slots:
        __slots__ = ("a", "unset")
    class Both(Slots): pass
    class Text(str): pass
    class Number(int): pass
    class Items(list): pass
    while True:
        exec(input())
        stop(address=id(value), repr=repr(value) if small else None)
"""


class Values:
    def __init__(self, child: Child) -> None:
        self.child = child
        self.objects = child.interpreter().objects

    def make(self, statements: str, small: bool = True) -> tuple[int, str]:
        """The address and repr of what the statements leave in `value`."""
        facts = self.child.resume(f"small = {small}; {statements}")
        return facts["address"], facts["repr"]

    def page(self, address: int, start: int = 0, count: int = 100) -> list[tuple[str, str]]:
        children = self.objects.children(address, start, count)
        return [(name, self.objects.describe(child).text) for name, child in children]


@pytest.fixture(scope="module", params=[*VERSIONS, "debian"])
def values(request: pytest.FixtureRequest) -> Iterator[Values]:
    with Child(request.param, SERVER) as child:
        yield Values(child)


# Which characters print as themselves depends on the Unicode version, so these are all long assigned.
characters = st.characters(max_codepoint=0x24F) | st.sampled_from("'\"\\€中😀\ud83d\ude00\U0010ffff")
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(1 << 200), 1 << 200),
    st.floats(),
    st.complex_numbers(),
    st.lists(characters, max_size=8).map("".join),
    st.binary(max_size=8),
)
keys = scalars | st.tuples(scalars) | st.frozensets(scalars, max_size=2)
nested = st.recursive(
    keys | st.sets(keys, max_size=3) | st.binary(max_size=8).map(bytearray),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


def test_nested_values_print_as_in_python(values: Values) -> None:
    @settings(max_examples=60, derandomize=True, database=None, deadline=None)
    @given(nested)
    def check(value: object) -> None:
        address, expected = values.make(f"value = pickle.loads({pickle.dumps(value, 4)!r})")
        assert values.objects.describe(address).text == expected
        assert values.objects.is_object(address)

    check()


def test_particular_values_print_as_in_python(values: Values) -> None:
    for statements in [
        "value = [1]; value.append(value)",
        "value = {}; value[1] = value",
        "value = ([],); value[0].append(value)",
        "value = [set(), frozenset(), (), {}, ..., NotImplemented, -7 ** 2000]",
        "value = set(range(20)); value -= {0, 3}; value.discard(8)",
        "value = dict.fromkeys('abc'); del value['a']",
        "value = bytearray(b'abc'); del value[0]",
        "value = 'é' * 300, '€' * 300, b'x' * 300",
        "value = int, Plain, collections.OrderedDict, callers, len",
        "value = KeyError('a'), OSError()",
        "value = Plain(b=1, a=2); value = Plain(a=3, b=4).__dict__",
        "value = frozendict(a=1) if sys.version_info >= (3, 15) else 0",
    ]:
        address, expected = values.make(statements)
        assert values.objects.describe(address).text == expected


def test_values_without_a_repr_of_their_own(values: Values) -> None:
    for expression, pattern in [
        ("Text('é€'), Number(5), Items([1])", r"\(Text\('é€'\), Number\(5\), Items\(\[1\]\)\)"),
        ("Plain()", "<Plain object at 0x[0-9a-f]+>"),
        ("sys", "<module 'sys'>"),
        ("1 << 100_000", "<int of 100001 bits>"),
        ("[[['x' * 99] * 99] * 99] * 99", r".{2000,2200}, \.\.\.\]"),
    ]:
        address, _ = values.make(f"value = {expression}", small=False)
        assert re.fullmatch(pattern, values.objects.describe(address).text)


def test_attributes(values: Values) -> None:
    both = [("a", "1"), ("b", "2")]
    for statements, expected in [
        ("value = Plain(a=1, b=2)", both),
        ("value = Plain(a=1, c=3, b=2); del value.c", both),
        ("value = Plain(a=1); vars(value)['b'] = 2", both),
        ("value = Plain(c=1); value.__dict__ = dict(a=1, b=2)", both),
        ("value = Plain(**{f'n{i}': i for i in range(50)})", [(f"n{i}", str(i)) for i in range(50)]),
        ("value = Both(); value.a = 1; value.b = 2", both),
        ("value = Number(-1 << 70); value.a = 1; value.b = 2", both),
        ("value = type(sys)('m'); vars(value).clear(); value.a = 1; value.b = 2", both),
        ("value = ValueError(1); value.b = 2", [("args", "(1,)"), ("b", "2")]),
        ("value = Slots()", []),
        ("value = Plain()", []),
    ]:
        address, _ = values.make(statements)
        assert values.page(address) == expected, statements
        assert values.page(address, 1, 1) == expected[1:2]
        assert values.objects.describe(address).expandable == bool(expected)


def test_pages_skip_deleted_entries(values: Values) -> None:
    kept = [str(number) for number in range(3000) if number % 3]
    address, _ = values.make("value = {i: i for i in range(3000)}; [*map(value.pop, range(0, 3000, 3))]")
    assert values.page(address, 1500, 600) == list(zip(kept, kept, strict=True))[1500:]
    address, _ = values.make("value = set(range(3000)); [*map(value.remove, range(0, 3000, 3))]")
    assert values.page(address, 700, 50) == [(str(index), kept[index]) for index in range(700, 750)]
    assert values.page(address, 2000) == values.page(address, -1) == []


def test_huge_values_cost_little(values: Values) -> None:
    memory = values.child.memory
    for expression, length, last in [
        ("[7] * 10_000_000", 10_000_000, [("9999999", "7")]),
        ("dict.fromkeys(range(500_000))", 500_000, [("499999", "None")]),
        ("bytes(1 << 30)", None, []),
    ]:
        address, _ = values.make(f"value = {expression}", small=False)
        memory.bytes_read = 0
        description = values.objects.describe(address)
        assert description.length == length and "..." in description.text[-4:]
        assert values.page(address, (length or 1) - 1) == last
        assert values.objects.is_object(address)
        assert memory.bytes_read < 100_000


def test_a_half_built_container_is_shown_but_is_no_object(values: Values) -> None:
    values.make("new = ctypes.pythonapi.PyTuple_New; new.restype = ctypes.py_object; value = 0")
    for expression, text in [("new(2)", "(<NULL>, <NULL>)"), ("[new(1)]", "[(<NULL>,)]")]:
        address, _ = values.make(f"value = {expression}", small=False)
        assert values.objects.describe(address).text == text
        assert not values.objects.is_object(address)

    address, _ = values.make("value = [None] * 10_000", small=False)
    undo = values.child.apply([Patch(values.child.memory.integer(address + 24) + 8 * 9_999, bytes(8))])
    assert not values.objects.is_object(address)
    values.child.apply(undo)


def test_freed_memory_is_no_object(values: Values) -> None:
    for expression in ("i + 0.5", "(i, i)", "[i]", "{i: i}", "Plain()", "i << 40", "'x' * 99 + str(i)"):
        make = f"kept = [{expression} for i in range(1, 2001)]; value = [*map(id, kept[1::2])]"
        _, freed = values.make(f"{make}; del kept[1::2]")
        # Reporting the addresses makes new objects in some of the freed blocks.
        addresses = [int(word) for word in freed[1:-1].split(",")]
        assert sum(map(values.objects.is_object, addresses)) < 100, expression


def test_addresses_that_hold_no_object(values: Values) -> None:
    assert values.objects.describe(0) == Description("", "NULL", None, False)
    address, _ = values.make("value = 'text'")
    for wrong in (1, 8, -8, 1 << 63, 1 << 70, address + 1, address + 8):
        assert values.objects.describe(wrong).text == f"<invalid object at {wrong:#x}>"
        assert not values.objects.is_object(wrong)
        assert values.objects.children(wrong, 0, 10) == []
