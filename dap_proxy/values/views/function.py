"""libstdc++'s `std::function`, shown as what it calls."""

import re

from dap_proxy.binary.names import qualified
from dap_proxy.values import objects
from dap_proxy.values.view import Shown, Subject

# The invoker's name has the signature, which ends in a parenthesis, and then the target's type.
_INVOKER = re.compile(r"std::_Function_handler<.*?\), (.+?) ?>::_M_invoke\(")
# What pybind11 and nanobind make of a Python callable. It lies on the heap, and starts with the object.
_PYTHON_CALLER = re.compile(r"(pybind11|nanobind)::detail::.*::(py)?func_wrapper(_t|<.*>)?")


async def show(subject: Subject) -> Shown | None:
    if not subject.is_a(r"std::function<.*>"):
        return None
    functor, _, manager, invoker = await subject.unpack("<4Q")
    if not manager:
        return Shown("empty")
    target = _INVOKER.match(_name_at(subject, invoker))
    if not target:
        return None
    if _PYTHON_CALLER.fullmatch(target[1]):
        address = int.from_bytes(subject.context.memory.read(functor, 8), "little")
        return Shown(f"calls {objects.show(subject.context, address).text}")
    function = _name_at(subject, functor) if "(*)" in target[1] else ""
    return Shown(f"calls {qualified(function) if function else target[1]}")


def _name_at(subject: Subject, address: int) -> str:
    library = subject.context.libraries.at(address)
    return (library and library.name_at(address)) or ""
