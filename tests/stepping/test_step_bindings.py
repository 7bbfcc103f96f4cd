"""Steps across the boundary, in both directions, through every binding."""

import attrs
import pytest

from tests.harness import bindings, toolchain
from tests.harness.markers import Place, Source
from tests.harness.toolchain import CLANG, CLANG_O2, GCC, GCC_O2

FUNCTIONS = Source("bindings/functions.py")
OBJECTS = Source("bindings/objects.py")
UNWIND = Source("bindings/unwind.py")
SHAPES = bindings.SHAPES


@attrs.frozen
class Call:
    """Step Into on the Python marker `line` lands on the native marker `landing`, with these arguments."""

    line: str
    landing: str
    arguments: dict[str, str] = attrs.field(factory=dict)
    # The function is inlined into its binding's wrapper, where compilers give some arguments no location.
    may_lose_arguments: bool = False


FUNCTION = Call("function", "function", {"value": "6", "factor": "7"})
MEMBERS = [
    Call("constructor", "constructor", {"start": "10"}),
    Call("method", "method", {"amount": "5"}),
    Call("property", "property"),
    Call("plus", "plus"),
    Call("index", "index", {"index": "2"}),
    Call("loop", "iter"),
]
# These bindings hand the function its arguments boxed.
CAPI_CALLS = [Call("function", "function", {"count": "2"}), *(Call(one.line, one.landing) for one in MEMBERS)]
UFUNC_CALL = Call("function", "function", {"dimensions[0]": "1", "*(long*)args[1]": "7"})


def matrix(*rows):
    """Each row is a binding and the compilers that run by default. The other compilers need --full."""
    return [
        pytest.param(
            binding,
            compiler,
            id=f"{binding.__name__}-{compiler}",
            marks=[] if compiler in usual else [pytest.mark.full],
        )
        for binding, *usual in rows
        for compiler in ([GCC, GCC_O2] if binding is bindings.rust else [GCC, GCC_O2, CLANG, CLANG_O2])
    ]


def step_out_to(debug, line: Place):
    assert debug.step_out().frame.place in (line, Place(line.path, line.line + 1))


def enter(debug, program: Source, native: Source, call: Call):
    line = program.at(call.line)
    debug.step_over_to(line)

    stop = debug.step_in()

    assert (stop.reason, stop.frame.place) == ("step", native.at(call.landing))
    assert debug.places() == [stop.where, repr(line), repr(program.at("main"))]
    for name, value in call.arguments.items():
        assert debug.evaluate(name) in (value, *["<optimized out>"] * call.may_lose_arguments), name


def inlined(call: Call, compiler) -> Call:
    return attrs.evolve(call, may_lose_arguments=compiler.optimization != "-O0")


def enter_and_leave(debug, program: Source, native: Source, call: Call):
    enter(debug, program, native, call)
    step_out_to(debug, program.at(call.line))


def back_in_native(debug, native: Source, function: str, compiler):
    """Optimised code may have nothing left to do on the calling line."""
    markers = [f"{function}_call", *([f"{function}_after"] if compiler.optimization != "-O0" else [])]
    assert debug.stop.frame.place in map(native.at, markers)


def round_trip(debug, program: Source, native: Source, compiler):
    enter(debug, program, native, Call("apply", "apply"))
    debug.step_over_to(native.at("apply_call"), limit=2)

    assert debug.step_in().frame.place == program.at("callback")
    expected = [program.at("callback"), native.at("apply_call"), program.at("apply"), program.at("main")]
    assert debug.places() == list(map(repr, expected))
    assert debug.locals()["value"] == "5"

    debug.step_out()
    back_in_native(debug, native, "apply", compiler)
    step_out_to(debug, program.at("apply"))


def virtual_round_trip(debug, compiler, trampoline: Place | None):
    """A trampoline is written in the user's file, so a step may stop there once on each crossing."""
    enter(debug, OBJECTS, SHAPES, Call("measure", "measure", {"value": "5"}))
    debug.step_over_to(SHAPES.at("measure_call"), limit=2)

    if debug.step_in().frame.place == trampoline:
        debug.step_in()
    assert debug.stop.where == "objects.py:override"
    assert debug.places()[-3:] == ["shapes.cpp:measure_call", "objects.py:measure", "objects.py:main"]

    if debug.step_out().frame.place == trampoline:
        debug.step_out()
    back_in_native(debug, SHAPES, "measure", compiler)
    step_out_to(debug, OBJECTS.at("measure"))


def members(debug, native: Source, calls):
    for call in calls:
        enter_and_leave(debug, OBJECTS, native, call)
    debug.step_over_to(OBJECTS.at("loop_body"))
    enter_and_leave(debug, OBJECTS, native, Call("loop", "next"))
    debug.step_over_to(OBJECTS.at("loop_end"))


def step_into_import(debug, built, landing: Place):
    debug.launch(OBJECTS, path=built.path, breakpoints=[OBJECTS.at("import"), OBJECTS.at("function")])
    debug.wait_stop()

    assert debug.step_in().frame.place == landing
    assert debug.places()[-1] == "objects.py:import"
    assert debug.resume().where == "objects.py:function"


def ends_as_undebugged(debug, built, program, *args):
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(program, *args, path=built.path)


@pytest.mark.parametrize(
    ("binding", "compiler"),
    matrix(
        (bindings.ctypes, GCC, CLANG_O2),
        (bindings.cffi_abi, CLANG),
        (bindings.cffi_api, GCC_O2),
        (bindings.ufunc, GCC),
        (bindings.tvm_ffi, GCC),
        (bindings.rust, GCC),
    ),
)
def test_functions_and_callbacks(debug, binding, compiler):
    built = binding(compiler)
    debug.run_to(FUNCTIONS.at("function"), FUNCTIONS, built.loader, path=built.path)

    call = {bindings.ufunc: UFUNC_CALL, bindings.tvm_ffi: inlined(FUNCTION, compiler)}.get(binding, FUNCTION)
    enter_and_leave(debug, FUNCTIONS, built.native, call)
    round_trip(debug, FUNCTIONS, built.native, compiler)

    assert debug.finish() == 0
    assert debug.output() == "42 7\n"


@pytest.mark.parametrize(("binding", "compiler"), matrix((bindings.capi, GCC, CLANG_O2)))
def test_c_api(debug, binding, compiler):
    built = binding(compiler)
    step_into_import(debug, built, built.native.at("import"))

    members(debug, built.native, CAPI_CALLS)
    round_trip(debug, OBJECTS, built.native, compiler)

    ends_as_undebugged(debug, built, OBJECTS)


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("binding", "compiler"), matrix((bindings.pybind11, GCC, GCC_O2), (bindings.nanobind, CLANG))
)
@pytest.mark.beyond_lldb_18
def test_cpp_binding_libraries(debug, binding, compiler):
    built = binding(compiler)
    glue = Source(f"bindings/with_{binding.__name__}.cpp")
    step_into_import(debug, built, glue.at("import"))

    members(debug, SHAPES, [FUNCTION, *MEMBERS])
    round_trip(debug, OBJECTS, SHAPES, compiler)
    virtual_round_trip(debug, compiler, glue.at("trampoline"))
    # Optimised, this lambda is one instruction inside glue, where g++ gives its argument no location.
    arguments = {"value": "8"} if compiler.optimization == "-O0" else {}
    enter_and_leave(debug, OBJECTS, glue, Call("lambda", "lambda", arguments))
    # Single-stepping the conversion of 200,000 elements would take far longer than a request may.
    enter_and_leave(debug, OBJECTS, SHAPES, Call("large", "large", {"extra": "9"}))

    ends_as_undebugged(debug, built, OBJECTS)


@pytest.mark.parametrize(("binding", "compiler"), matrix((bindings.cython, GCC)))
def test_cython(debug, binding, compiler):
    built = binding(compiler)
    debug.run_to(OBJECTS.at("function"), OBJECTS, path=built.path)

    members(debug, built.native, [inlined(call, compiler) for call in (FUNCTION, *MEMBERS)])
    round_trip(debug, OBJECTS, built.native, compiler)

    ends_as_undebugged(debug, built, OBJECTS)


@pytest.mark.parametrize(
    ("binding", "compiler"), matrix((bindings.swig, GCC), (bindings.swig_builtin, CLANG))
)
def test_swig(debug, binding, compiler):
    built = binding(compiler)
    debug.run_to(OBJECTS.at("function"), OBJECTS, path=built.path)

    members(debug, SHAPES, [FUNCTION, *MEMBERS])
    virtual_round_trip(debug, compiler, trampoline=None)

    ends_as_undebugged(debug, built, OBJECTS)


@pytest.mark.parametrize(("binding", "compiler"), matrix((bindings.pybind11, GCC), (bindings.nanobind,)))
def test_exceptions_carry_a_step_across_the_boundary(debug, binding, compiler):
    built = binding(compiler)
    in_python = ("unwind.py:call", "unwind.py:except", "unwind.py:handler")
    debug.launch(UNWIND, path=built.path, breakpoints=[SHAPES.at("fail"), UNWIND.at("raise")])

    debug.wait_stop()
    debug.step_over_to(SHAPES.at("throw"), limit=2)
    assert debug.step_over().where in in_python

    assert debug.resume().where == "shapes.cpp:fail"
    assert debug.step_out().where in in_python

    assert debug.resume().where == "unwind.py:raise"
    if debug.step_out().where == "shapes.cpp:apply_call":
        debug.step_over()
    assert debug.stop.where in in_python

    ends_as_undebugged(debug, built, UNWIND)
