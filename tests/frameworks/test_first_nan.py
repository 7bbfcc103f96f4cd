"""The `nan` filter on PyTorch, and tensors whose elements only PyTorch can give."""

import pytest

from tests.frameworks.test_views import torch_flags
from tests.harness import toolchain, views
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(600)]

PROGRAM = Source("frameworks/first_nan.py")
KERNEL, USE = Source("frameworks/root_op.cpp"), Source("frameworks/use_root_op.py")
SLOW = 180


def test_operators_forward_backward_and_on_a_thread(debug):
    python = toolchain.frameworks_python()
    debug.launch(PROGRAM, python=python, exceptions=["nan"], breakpoints=[PROGRAM.at("print")])

    stop = debug.wait_stop(SLOW)
    assert (stop.where, stop.event["text"]) == ("first_nan.py:root", "NaN")
    assert stop.event["description"].startswith("aten.sqrt.default has made a NaN in the module Root.")
    assert debug.evaluate("x") == "float32 (2,) cpu min=-1.0 max=4.0 mean=1.5 nan=0 inf=0 [-1.0, 4.0]"
    stop = debug.resume()
    assert stop.where == "first_nan.py:backward"
    assert "SqrtBackward0 in the module Model.layers.1 (Root)" in stop.event["description"]
    assert f"first_nan.py:{PROGRAM.at('root').line}." in stop.event["description"]
    assert debug.resume().where == "first_nan.py:thread"

    assert debug.resume().where == "first_nan.py:print"
    quantized = debug.variables()["quantized"]
    assert quantized["value"].startswith("quint8 (2, 3) cpu min=0.0 max=5.0 mean=2.5 nan=0 inf=0 [0.0, 1.0, ")
    assert list(views.elements(debug, quantized).values()) == [f"{it}.0" for it in range(6)]
    debug.set_breakpoints(PROGRAM)
    debug.begin("continue")
    assert debug.wait_exit(SLOW) == 0
    assert debug.output() == toolchain.undebugged(PROGRAM, python=python)


@pytest.mark.x86_64
def test_a_kernels_nan_on_a_worker_and_python_in_its_breakpoints(debug):
    python, flags = toolchain.frameworks_python(), [*torch_flags(), "-fopenmp"]
    built = str(toolchain.extension("root_op", KERNEL, python=python, flags=flags) / "root_op.so")
    logpoint = Breakpoint(KERNEL.at("return"), "py out.isnan().any()", log="{py step} {out}")
    debug.launch(USE, built, python=python, exceptions=["nan"], breakpoints=[logpoint])

    assert debug.wait_stop(SLOW).thread != debug.pid
    places = debug.places()
    assert places[0] == "root_op.cpp:root" and "use_root_op.py:call" in places
    frame = next(each for each in debug.frames() if each.where == "root_op.cpp:root")
    assert debug.evaluate("py x.tolist(), at, step", frame) == "([4.0, -0.5], 1, 2)"
    assert debug.finish() == 0
    assert "2 float32 (2,) cpu min=2.0 max=2.0 mean=2 nan=1 inf=0 [2.0, nan]\n" in debug.output("console")
    assert debug.output() == toolchain.undebugged(USE, built, python=python)


@pytest.mark.backend("gdb")
def test_transforms_give_what_they_give_without_the_filter(debug):
    program, python = Source("frameworks/transforms.py"), toolchain.frameworks_python()
    debug.launch(program, python=python, exceptions=["nan"])

    assert debug.wait_exit(SLOW) == 0
    assert debug.output() == toolchain.undebugged(program, python=python)


def test_the_filter_is_turned_on_while_the_program_runs(debug):
    loop = "import torch\nprint('ready', flush=True)\nwhile True:\n    torch.zeros(2) / 0"
    debug.launch(code=loop, python=toolchain.frameworks_python())
    debug.client.wait(lambda: "ready" in debug.output(), "the loop", SLOW)
    debug.client.request("setExceptionBreakpoints", {"filters": ["nan"]})

    assert debug.wait_stop(SLOW).event["description"].startswith("aten.div.Tensor has made a NaN")
