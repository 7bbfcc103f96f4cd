"""Runs inside gdb, on its own Python: huge libraries, read a unit at a time through an address index.

Their symbols are not demangled either, which would take seconds. That leaves gdb unable to tell an object's
dynamic type, and to find a class whose definition is in a unit not yet read, so both are done here.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator

import gdb

_MOST_VIRTUALS = 200
_classes: dict[str, gdb.Type | None] = {}
_is_used = False


@contextlib.contextmanager
def loading(build_id: str, index: bytes, is_partial: bool) -> Iterator[None]:
    global _is_used
    if is_partial:
        _is_used = True
        # The cache would remember as missing a name whose unit is read later.
        gdb.execute("maint set symbol-cache-size 0")
    with tempfile.TemporaryDirectory(prefix=f"dap-proxy-{os.getpid()}-") as folder:
        with open(os.path.join(folder, build_id + ".gdb-index"), "wb") as file:
            file.write(index)
        with (
            gdb.with_parameter("index-cache directory", folder),
            gdb.with_parameter("demangle-style", "none" if is_partial else "auto"),
        ):
            gdb.execute("set index-cache enabled on")
            gdb.events.new_objfile.connect(_demangle_again)
            try:
                yield
            finally:
                gdb.events.new_objfile.disconnect(_demangle_again)
                gdb.execute("set index-cache enabled off")


def _demangle_again(event: gdb.NewObjFileEvent) -> None:
    """The command that loads a library goes on to read the unit where the thread stands."""
    gdb.execute("set demangle-style auto")


def _word(address: int) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, 8)), "little", signed=True)


def _output(command: str) -> str:
    """gdb 18 gives it in the form of an MI record."""
    return (gdb.execute(command, to_string=True) or "").removeprefix('~"').partition("\\")[0].strip()


def _symbol(address: int) -> str:
    return _output(f"info symbol {address % 2**64:#x}").split(" ")[0]


def _bases(type_info: int) -> list[int]:
    name = _name(_word(_word(type_info) - 8))
    if "__si_class" in name:
        return [_word(type_info + 16)]
    count = _word(type_info + 16) >> 32 if "__vmi_class" in name else 0
    return [_word(type_info + 24 + 16 * index) for index in range(count)]


def _name(type_info: int) -> str:
    return gdb.Value(_word(type_info + 8)).cast(gdb.lookup_type("char").pointer()).string().lstrip("*")


def _defined(name: str, block: gdb.Block | None) -> gdb.Type | None:
    with contextlib.suppress(gdb.error):
        kind = gdb.lookup_type(name, block) if block else gdb.lookup_type(name)
        return kind if kind.strip_typedefs().sizeof else None
    return None


def _class(type_info: int) -> gdb.Type | None:
    """gcc describes a class only in a unit that defines one of its virtual functions."""
    mangled = _name(type_info)
    name = _output(f"demangle -l c++ _ZTS{mangled}").partition(" for ")[2]
    if name not in _classes:
        _classes[name] = None
        for base in _bases(type_info):
            _class(base)
        kind, member = _defined(name, None), re.sub(r"^N(.*)E$", r"\1", mangled)
        with contextlib.suppress(gdb.error):
            table = int(gdb.parse_and_eval(f"(long)&'_ZTV{mangled}'"))
            for slot in range(table + 16, table + 8 * _MOST_VIRTUALS, 8):
                if kind is not None or not _symbol(slot).endswith(mangled):
                    break
                if member in _symbol(_word(slot)):
                    kind = _defined(name, gdb.block_for_pc(_word(slot)))
        _classes[name] = kind
    return _classes[name]


def completed(base: gdb.Value) -> gdb.Value:
    """A base class that `most_derived` has found the definition of. gdb 18 would not look for it."""
    kind = _classes.get(base.type.name or "") if not base.type.sizeof else None
    return (
        base.address.cast(kind.pointer()).dereference()
        if kind is not None and base.address is not None
        else base
    )


def most_derived(pointer: gdb.Value) -> gdb.Value | None:
    """A pointer to the whole object, if its class is in such a library."""
    target = pointer.type.strip_typedefs().target().strip_typedefs()
    if not _is_used or target.code != gdb.TYPE_CODE_STRUCT:
        return None
    with contextlib.suppress(gdb.error, UnicodeError, OverflowError), gdb.with_parameter("language", "c++"):
        table = _word(int(pointer))
        # A class without virtual functions may begin with a member that has them.
        if (
            _symbol(table).startswith("_ZTV")
            and _is_polymorphic(target)
            and (kind := _class(_word(table - 8))) is not None
        ):
            return gdb.Value(int(pointer) + _word(table - 16)).cast(kind.pointer())
    return None


def _is_polymorphic(kind: gdb.Type) -> bool:
    """A class that is only declared here is taken to be."""
    bases = (field.type.strip_typedefs() for field in kind.fields() if field.is_base_class and field.type)
    return (
        not kind.sizeof
        or any(field.artificial for field in kind.fields())
        or any(map(_is_polymorphic, bases))
    )
