"""Runs inside gdb, on its own Python: gdb's answers about a value, and the values of a frame."""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gdb

from dap_proxy.arch import cpu
from dap_proxy.native.inside import returns, standard, table
from dap_proxy.native.inside.datum import Contents, Datum, Failure, Field, Form, Note, Shape

from . import address_index

SHAPES = {
    gdb.TYPE_CODE_INT: Shape.INTEGER,
    gdb.TYPE_CODE_BOOL: Shape.BOOL,
    gdb.TYPE_CODE_ENUM: Shape.ENUM,
    gdb.TYPE_CODE_FLT: Shape.FLOAT,
    gdb.TYPE_CODE_CHAR: Shape.INTEGER,
    gdb.TYPE_CODE_PTR: Shape.POINTER,
    gdb.TYPE_CODE_ARRAY: Shape.ARRAY,
    gdb.TYPE_CODE_STRUCT: Shape.STRUCT,
    gdb.TYPE_CODE_UNION: Shape.STRUCT,
}
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
_MOST_COUNTED, _MOST_TEXT = 1000, 4000
_PRINTER_FOLDERS = ("/usr/share/gcc/python", "/usr/share/gcc-*/python", sys.prefix + "/share/gcc-*/python")
_aliases = itertools.count(1)


def as_c() -> Any:
    """For expressions of our own, which a Rust frame would read differently."""
    return gdb.with_parameter("language", "c")


def _language() -> str:
    """gdb 18 gives the sentence in the form of an MI record."""
    names = re.findall(r'([\w+]+)\\?"\.', gdb.execute("show language", to_string=True) or "")
    return str(names[0]) if names else ""


def is_c_family() -> bool:
    return _language() in ("c", "c++")


def as_cpp() -> Any:
    """A C++ value may be looked at from the interpreter's frames, where gdb would take its types for C."""
    is_c = _language() in ("c", "asm", "minimal")
    return gdb.with_parameter("language", "c++") if is_c else contextlib.nullcontext()


@functools.lru_cache(maxsize=None)  # noqa: UP033
def load_printers() -> None:
    """Auto-loading is off, since it would also run scripts that come with the workspace's libraries."""
    for folder in (folder for pattern in _PRINTER_FOLDERS for folder in glob.glob(pattern + "/libstdcxx")):
        sys.path.append(folder[: -len("/libstdcxx")])
        try:
            __import__("libstdcxx.v6").v6.register_libstdcxx_printers(None)
        finally:
            sys.path.pop()
        return


def _kind(value: gdb.Value) -> gdb.Type:
    return value.type.strip_typedefs().unqualified()


def _guarded(read: Any, *arguments: Any) -> Datum:
    try:
        return _made(read(*arguments))
    except Exception as error:
        return Note(f"<{error}>")


def _made(item: Any) -> Datum:
    """A printer may give Python's numbers and strings."""
    if isinstance(item, (gdb.Value, int, float)):
        return Value(item if isinstance(item, gdb.Value) else gdb.Value(item))
    return item if isinstance(item, Datum) else Note(str(item))


def _most_derived(pointer: gdb.Value) -> gdb.Value:
    whole: gdb.Value | None = address_index.most_derived(pointer)
    if whole is not None:
        return whole
    with contextlib.suppress(gdb.error):
        # gdb finds no dynamic type behind a typedef, such as a shared pointer's `element_type`.
        plain = pointer.cast(pointer.type.strip_typedefs().target().strip_typedefs().pointer())
        if plain.dynamic_type != plain.type:
            # gdb's own dynamic_cast to the most derived type gives a wrong address.
            words = gdb.lookup_type("long").pointer()
            to_top = int(pointer.reinterpret_cast(words.pointer()).dereference()[-2])
            return gdb.Value(int(pointer) + to_top).cast(plain.dynamic_type)
    return pointer


class Value(Datum):
    def __init__(self, value: gdb.Value, name: str = "", owner: gdb.Value | None = None) -> None:
        """A variable has its `name`, and a bit-field its `owner` too, since neither need have an address."""
        self.value = value
        self._name = name
        self._owner = owner
        self._kind = _kind(value)
        self.shape = SHAPES.get(self._kind.code, Shape.OTHER)
        self.size = self._kind.sizeof
        self.tag = self._kind.name or ""

    @property
    def type_name(self) -> str:
        return str(self.value.type)

    @property
    def address(self) -> int | None:
        # gdb gives a bit-field the address of the word that it shares with others.
        pointer = self.value.address if self._owner is None else None
        return None if pointer is None else int(pointer)

    def referent(self) -> Datum:
        return _guarded(self.value.referenced_value) if self._kind.code in REFERENCES else self

    def most_derived(self) -> Datum:
        if self._kind.code not in REFERENCES:
            return Value(_most_derived(self.value)) if self.shape is Shape.POINTER and self.number() else self
        self.check()
        value = self.value.referenced_value()
        if _kind(value).code == gdb.TYPE_CODE_STRUCT and value.address is not None:
            return Value(_most_derived(value.address).dereference())
        return Value(value).most_derived()

    def check(self) -> None:
        if self.shape not in (Shape.STRUCT, Shape.ARRAY) and self.value.is_optimized_out:
            raise Failure("optimized out")

    def layout(self) -> list[str]:
        names, named = [], self._kind.target() if self.shape is Shape.POINTER else self.value.type
        while (kind := named.strip_typedefs()).code == gdb.TYPE_CODE_STRUCT:
            names.append(kind.tag or named.name or "")
            first = [each.type for each in kind.fields() if getattr(each, "bitpos", None) == 0]
            sized = [each for each in first if each is not None and each.sizeof > 1]
            if not sized:
                break
            named = sized[0]
        return names

    @functools.cached_property
    def _printer(self) -> Any:
        return gdb.default_visualizer(self.value)

    def _printed(self) -> str:
        return self.value.format_string(max_elements=_MOST_TEXT, max_depth=3, repeat_threshold=0)

    def summary(self) -> str:
        if self._printer is not None:
            if not hasattr(self._printer, "children"):
                return self._printed()
            is_own = hasattr(self._printer, "to_string") and not standard.family(self.tag)
            return str((is_own and self._printer.to_string()) or "")
        if self.shape is Shape.STRUCT:
            if not self.size and not self._kind.fields() and _language() != "rust":
                return "<incomplete type>"
            # Only gdb knows which variant a Rust enum holds.
            has_variants = any(it.artificial and not it.name for it in self._kind.fields())
            return self._printed() if has_variants else ""
        is_code = (
            self.shape is Shape.POINTER and self._kind.target().strip_typedefs().code == gdb.TYPE_CODE_FUNC
        )
        is_wide = self.shape is Shape.FLOAT and self.size > 8
        is_letter = self._kind.code == gdb.TYPE_CODE_CHAR
        return (
            self._printed()
            if self.shape in (Shape.ENUM, Shape.OTHER) or is_code or is_wide or is_letter
            else ""
        )

    def contents(self) -> Contents | None:
        if self.shape is Shape.ARRAY:
            return self._elements()
        if not hasattr(self._printer, "children"):
            return None
        hint = getattr(self._printer, "display_hint", str)()
        form = standard.form_of(self.tag) or {"map": Form.MAP, "array": Form.SEQUENCE}.get(hint, Form.PARTS)

        def items(start: int) -> Iterator[tuple[Any, Datum]]:
            pairs = iter(self._printer.children())
            if form is Form.MAP:
                for (_, key), (_, item) in itertools.islice(zip(pairs, pairs), start, None):  # noqa: B905
                    yield _made(key), _made(item)
            else:
                for name, item in itertools.islice(pairs, start, None):
                    yield name if form is Form.PARTS else None, _made(item)

        return Contents(form, items, self._length() if standard.form_of(self.tag) else None)

    def _length(self) -> int:
        """libstdc++'s printers tell it only in words."""
        if self.tag.startswith("std::__cxx11::list<"):
            return int(self.value["_M_impl"]["_M_node"]["_M_size"])
        if stated := re.search(r"(?:of length|with) (\d+)", str(self._printer.to_string())):
            return int(stated[1])
        return sum(1 for _ in itertools.islice(self._printer.children(), _MOST_COUNTED))

    def _elements(self) -> Contents:
        """A Fortran array starts at a bound of its own, and gdb takes its last index first."""
        low, high = self._kind.range()
        is_fortran = bool(low) or "kind=" in str(self._kind)
        inner, kind = 0, self._kind
        while is_fortran and (kind := kind.target().strip_typedefs()).code == gdb.TYPE_CODE_ARRAY:
            inner += 1
        if is_fortran and re.search(r"\*\)$", str(self._kind)):
            raise Failure("an array of assumed size, whose end is not known")
        element = self._backwards(low, high) if is_fortran and high > low else None

        def items(start: int) -> Iterator[tuple[str | None, Datum]]:
            for index in range(low + start, high + 1):
                name = f"({':,' * inner}{index})" if is_fortran else None
                yield name, _guarded(element or self.value.__getitem__, index)

        return Contents(Form.SEQUENCE, items, max(high - low + 1, 0), True, not is_fortran)

    def _backwards(self, low: int, high: int) -> Callable[[int], Datum] | None:
        """For a negative stride. gdb counts from the lowest address, and divides its bits as unsigned."""
        first, second = Value(self.value[low]), Value(self.value[low + 1])
        start, step = first.address or 0, ((first.address or 0) - (second.address or 0)) % 2**61
        return (lambda index: first.moved(start + (high - index) * step)) if 0 < step < 2**60 else None

    def fields(self) -> Iterator[Field]:
        for field in self._kind.fields() if self.shape is Shape.STRUCT else ():
            if field.is_base_class:
                yield Field("", _guarded(lambda it: address_index.completed(self.value[it]), field), True)
            elif hasattr(field, "bitpos") and not field.artificial:
                yield Field(field.name or "", _guarded(self._member, field))

    def _member(self, field: gdb.Field) -> Datum:
        return (
            Value(self.value[field], field.name or "", self.value)
            if field.bitsize
            else Value(self.value[field])
        )

    def number(self) -> int | float:
        if self.shape is Shape.FLOAT:
            return float(self.value)
        return int(self.value) if self.size <= 8 else int(self.value.format_string(format="d"))

    def is_signed(self) -> bool:
        return int(gdb.Value(-1).cast(self._kind)) < 0

    def element(self, index: int) -> Datum | None:
        if self.shape is Shape.ARRAY and self.value.address is not None:
            return Value(self.value.address.cast(self._kind.target().pointer())).element(index)
        if self.shape is not Shape.POINTER:
            return None
        if self._kind.target().strip_typedefs().code in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC):
            return None
        return Value((self.value + index if index else self.value).dereference())

    def pointer_to_argument(self, address: int) -> Datum:
        return Value(gdb.Value(address).cast(self._kind.template_argument(0).pointer()))

    def moved(self, address: int) -> Datum:
        return Value(gdb.Value(address).cast(self.value.type.pointer()).dereference())

    def with_bytes(self, content: bytes) -> Datum:
        return Value(gdb.Value(content, self.value.type))

    def _definition(self) -> str:
        """gdb's Python does not list a class's methods."""
        gdb.set_convenience_variable("dap_target", self.value.address)
        return gdb.execute("ptype/r *$dap_target", to_string=True) or ""

    def declares_destructor(self) -> bool:
        return "~" in self._definition()

    def declares_copying(self) -> bool:
        name = self.tag.partition("<")[0].rpartition("::")[2]
        return bool(re.search(rf"\b{name}\((const )?{re.escape(self.tag)} &", self._definition()))

    def read_some(self, address: int, size: int) -> bytes:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, size))
        except gdb.MemoryError:
            return b""

    def store(self, source: Datum) -> Datum:
        """A convenience variable holds a copy, so the place has to be reached through a pointer."""
        assert isinstance(source, Value)
        pointer = (self.value if self._owner is None else self._owner).address
        if pointer is None and (self._owner is not None or not self._name):
            raise Failure("That value is not in memory, and cannot be set.")
        gdb.set_convenience_variable("dap_value", source.value)
        gdb.set_convenience_variable("dap_target", pointer)
        with as_c():
            place = "*$dap_target" if self._owner is None else f"$dap_target->{self._name}"
            return Value(gdb.parse_and_eval(f"{self._name if pointer is None else place} = $dap_value"))

    def alias(self) -> str | None:
        if self.address is None:
            return None
        name = f"dap_{next(_aliases) % 100}"
        gdb.set_convenience_variable(name, self.value.address)
        return f"(*${name})"


def variables(frame: gdb.Frame) -> dict[str, table.Local]:
    def read(symbol: gdb.Symbol) -> Datum:
        return _guarded(lambda: Value(symbol.value(frame), symbol.name))

    def candidates(block: gdb.Block | None) -> Iterator[table.Local]:
        while block is not None:
            for symbol in block:
                if symbol.is_argument or symbol.is_variable:
                    line, is_static = 0 if symbol.is_argument else symbol.line, not symbol.needs_frame
                    value = functools.partial(read, symbol)
                    yield table.Local(symbol.name, value, line, is_static, block.start == frame.pc())
            block = None if block.function else block.superblock

    try:
        return table.in_scope(candidates(frame.block()), frame.find_sal().line)
    except RuntimeError:
        return {}


def static(frame: gdb.Frame, name: str) -> Datum | None:
    """A global of the frame's library, or a static member of its class. The frame must be selected."""
    with contextlib.suppress(RuntimeError):
        symbol, is_member = gdb.lookup_symbol(name, frame.block())
        if is_member:
            value = gdb.parse_and_eval(name)
            return None if value.type.code in (gdb.TYPE_CODE_METHOD, gdb.TYPE_CODE_FUNC) else Value(value)
        if symbol and symbol.type and symbol.symtab.objfile == frame.find_sal().symtab.objfile:
            is_constant = symbol.is_constant and symbol.type.code != gdb.TYPE_CODE_ENUM
            return Value(symbol.value(frame)) if symbol.is_variable or is_constant else None
    return None


def returned(function: int, pointer: int | None) -> Datum | None:
    """What the function at an address has just returned to the selected thread. None for void."""
    block, frame = gdb.block_for_pc(function), gdb.newest_frame()
    while block is not None and block.superblock is not None and not block.superblock.is_static:
        block = block.superblock
    kind = block.function.type.target() if block and block.function and block.function.type else None
    if kind is None or kind.strip_typedefs().code == gdb.TYPE_CODE_VOID:
        return None
    words = {name: int(frame.read_register(name)) for name in cpu.RESULT_INTEGERS}
    words.update((name, int(gdb.parse_and_eval(text))) for name, text in cpu.RESULT_VECTORS.items())
    contents = {name: (word % 2**64).to_bytes(8, "little") for name, word in words.items()}
    if kind.strip_typedefs().code in REFERENCES:
        return Value(gdb.Value(contents[cpu.RESULT], kind))
    sample = Value(gdb.Value(int(frame.read_register(cpu.SP))).cast(kind.pointer()).dereference())
    return returns.value(sample, contents, pointer)


def value_at(code: int, name: str, address: int) -> Datum | None:
    """The object at an address, as its dynamic type. `code` is in the library that describes the type."""
    path = gdb.solib_name(code) or gdb.selected_inferior().progspace.filename
    with gdb.with_parameter("language", "c++"):
        for objfile in (each for each in gdb.objfiles() if path in (each.username, each.filename)):
            for find, domain in itertools.product(
                (objfile.lookup_global_symbol, objfile.lookup_static_symbol),
                (gdb.SYMBOL_STRUCT_DOMAIN, gdb.SYMBOL_VAR_DOMAIN),
            ):
                symbol = find(name, domain)
                if symbol and symbol.addr_class == gdb.SYMBOL_LOC_TYPEDEF and _is_struct(symbol.type):
                    assert symbol.type is not None
                    return Value(_most_derived(gdb.Value(address).cast(symbol.type.pointer())).dereference())
    return None


def pointed_types(function: int) -> Iterator[tuple[str, int]]:
    block = gdb.block_for_pc(function)
    while block is not None and block.superblock is not None and not block.superblock.is_static:
        block = block.superblock
    for symbol in block or ():
        kind = symbol.type
        if kind is not None and kind.code == gdb.TYPE_CODE_PTR and _is_struct(kind.target()):
            yield kind.target().name or "", kind.target().sizeof


def _is_struct(kind: gdb.Type | None) -> bool:
    return kind is not None and kind.strip_typedefs().code == gdb.TYPE_CODE_STRUCT and kind.sizeof > 0
