"""`PyObject*`, pointers to the structs that extend it, and the classes that wrap one."""

import attrs

from dap_proxy.values import instances, objects
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject

_HEADER = "_object"
# CPython's and NumPy's own structs, whose members say less than the value does. Some have no layout.
_STANDARD = (
    r"_object|PyObject|_\w+object|_frame|(tag)?PyArrayObject\w*|Py(Var|Long|Float|Complex|Bytes|ByteArray|ASCII"
    r"|(Compact)?Unicode|List|Tuple|Dict|Set|Slice|Type|HeapType|Function|CFunction|Method|Code|Cell)Object"
)
_HANDLES = ("pybind11::handle", "nanobind::handle")
_WRAPPER = r"(pybind11|nanobind)::(typing::)?\w+(<.*>)?"
# Those of PyTorch, Boost.Python and PyO3, which start with the pointer.
_OTHER_HANDLES = (
    r"THPPointer<(_object|_frame|Py\w+|THP\w+)>"
    r"|boost::python::handle<.*>|pyo3::instance::(Py|Bound|Borrowed)<.*>"
)
# Before `Bound`, a `&PyList` of PyO3's is the object's own address.
_PYO3_REFERENCE = r"pyo3::types::\w+::Py\w+"
_BOOST_BASE = "boost::python::api::object_base"


async def show(subject: Subject) -> Shown | None:
    value = subject.value
    if value.pointer is not None and subject.is_a(f"{_STANDARD}|{_PYO3_REFERENCE}"):
        return await _object(subject.context, value.pointer)
    if value.pointer is not None and _HEADER in value.layout:
        return attrs.evolve(await _object(subject.context, value.pointer), is_secondary=True)
    is_handle = subject.is_a(_WRAPPER) and any(name in _HANDLES for name in value.layout)
    is_handle = is_handle or subject.is_a(r"(pybind11|nanobind)::(object|array|array_t<.*>)")
    is_handle = is_handle or (subject.is_a(r"boost::python::.*") and _BOOST_BASE in value.layout)
    if value.pointer != 0 and (is_handle or subject.is_a(_OTHER_HANDLES)):
        return await _object(subject.context, *await subject.unpack("<Q"))
    return None


async def _object(context: Context, address: int) -> Shown:
    """Memory cannot tell whether an extension's object is ready for its `repr`. The stack gives a hint."""
    if not await instances.is_in_constructor(context, context.objects.lineage(address)):
        return objects.show(context, address)
    shown = objects.show(context, address, may_run=False)
    return attrs.evolve(shown, text=f"{shown.text} (may be half-built)")
