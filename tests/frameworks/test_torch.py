"""The stock PyTorch wheel, which has function names but no line tables, and an extension built on it."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(600)]

OPS = Source("frameworks/torch_ops.py")
EXTENSION = Source("frameworks/torch_extension.cpp")
USE_EXTENSION = Source("frameworks/use_extension.py")

SLOW = 180


def launch(debug, program, *breakpoints, **keys):
    debug.launch(program, python=toolchain.frameworks_python(), breakpoints=breakpoints, **keys)
    return debug.wait_stop(SLOW)


def go(debug, command):
    debug.begin(command)
    return debug.wait_stop(SLOW)


def own_frames(debug):
    return [frame for frame in debug.stack() if " torch_ops.py:" in frame]


def test_import_stops_in_the_modules_initializer(debug):
    stop = launch(debug, OPS, "PyInit__C")

    assert stop.frame.name == "PyInit__C"
    importer = next(frame.place for frame in debug.frames() if frame.place and frame.place.path.is_file())
    assert importer.path.parts[-2:] == ("torch", "__init__.py")
    assert "torch._C" in importer.path.read_text().splitlines()[importer.line - 1]
    assert debug.stack()[-1] == "<module> torch_ops.py:import"


def test_operators_stop_once_with_their_python_callers(debug):
    rand = "torch::autograd::THPVariable_rand"
    mm, conv = "at::native::structured_mm_out_cpu::impl", "at::native::convolution"

    assert launch(debug, OPS, rand, mm, conv).frame.name == rand
    assert own_frames(debug) == ["multiply torch_ops.py:rand", "<module> torch_ops.py:main_multiply"]

    assert go(debug, "continue").frame.name == mm
    assert own_frames(debug) == ["multiply torch_ops.py:mm", "<module> torch_ops.py:main_multiply"]
    variables = debug.locals("multiply")
    assert (variables["size"], variables["label"]) == ("3", "'square'")
    assert variables["matrix"].startswith("float32 (3, 3) cpu min=")
    assert debug.evaluate("tuple(matrix.shape)", "multiply") == "(3, 3)"

    assert go(debug, "continue").frame.name == conv
    assert own_frames(debug) == ["convolve torch_ops.py:conv", "<module> torch_ops.py:main_convolve"]
    assert "_conv_forward" in [frame.name for frame in debug.frames()]
    assert debug.locals("convolve")["channels"] == "1"

    assert debug.finish() == 0
    read = [
        event["module"]["name"] for event in debug.client.events("module") if event["reason"] == "changed"
    ]
    assert "libtorch_cpu.so" not in read


def test_step_into_the_wheel_on_request(debug):
    launch(debug, OPS, OPS.at("rand"), justMyCode=False)

    for line, landing in [("rand", "THPVariable_rand"), ("mm", "THPVariable_mm"), ("transpose", "PropertyT")]:
        debug.step_over_to(OPS.at(line), limit=1)
        assert landing in go(debug, "stepIn").frame.name
        assert own_frames(debug)[0] == f"multiply torch_ops.py:{line}"
        assert go(debug, "stepOut").frame.name == "multiply"

    assert debug.finish() == 0


def test_step_into_stays_out_of_the_wheel_by_default(debug):
    launch(debug, OPS, OPS.at("rand"))

    assert go(debug, "stepIn").where == "torch_ops.py:mm"
    assert go(debug, "stepIn").where == "torch_ops.py:transpose"


def build_extension(compiler):
    python = toolchain.frameworks_python()
    where = "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])"
    root = toolchain.run(python, "-c", where).strip()
    flags = ["-std=c++20", f"-I{root}/include", f"-I{root}/include/torch/csrc/api/include"]
    flags += [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    return toolchain.extension("torch_extension", EXTENSION, python=python, compiler=compiler, flags=flags)


OTHER_COMPILERS = [toolchain.GCC_O2, toolchain.CLANG, toolchain.CLANG_O2]


@pytest.mark.parametrize(
    "compiler",
    [toolchain.GCC, *(pytest.param(one, marks=pytest.mark.full) for one in OTHER_COMPILERS)],
    ids=str,
)
def test_steps_through_a_cpp_extension(debug, compiler):
    launch(debug, USE_EXTENSION, USE_EXTENSION.at("direct"), path=[build_extension(compiler)])

    for line, factor in [("direct", "2"), ("dispatched", "3")]:
        debug.step_over_to(USE_EXTENSION.at(line), limit=1)
        assert go(debug, "stepIn").where == "torch_extension.cpp:scale"
        assert debug.evaluate("factor") == factor
        assert go(debug, "stepOut").frame.name == "main"

    debug.step_over_to(USE_EXTENSION.at("apply"), limit=1)
    assert go(debug, "stepIn").where == "torch_extension.cpp:apply"
    debug.step_over_to(EXTENSION.at("apply_call"), limit=2)
    assert go(debug, "stepIn").where == "use_extension.py:callback"
    assert go(debug, "stepOut").frame.name == "apply"
    assert debug.finish() == 0
    assert debug.output() == "[2.0, 2.0] [3.0, 3.0] 7\n"
