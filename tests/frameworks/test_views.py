"""PyTorch's and TVM's values in an extension that is built against the stock wheels."""

import ast

import pytest

from tests.harness import toolchain, views
from tests.harness.markers import Source

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(600)]

TENSORS = Source("views/tensors.cpp")
SLOW = 180
# What a dtype's shortest text may differ by from the exact number.
PRECISION = {"float16": 2**-11, "float32": 2**-24, "complex64": 2**-23}


def torch_flags():
    python = toolchain.frameworks_python()
    where = "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])"
    root = toolchain.run(python, "-c", where).strip()
    flags = ["-std=c++20", f"-I{root}/include", f"-I{root}/include/torch/csrc/api/include"]
    flags += [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    return flags


def build():
    return toolchain.extension("tensors", TENSORS, python=toolchain.frameworks_python(), flags=torch_flags())


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.full)])
def test_tensors_read_as_the_program_prints_them(debug, seed):
    program, python = Source("views/torch_views.py"), toolchain.frameworks_python()
    debug.launch(program, str(seed), python=python, path=[build()], breakpoints=[TENSORS.at("look")])
    debug.wait_stop(SLOW)

    shown = debug.variables()
    *plain, huge, meta, sparse, shrunk, nested = debug.children(shown["all"], filter="indexed").values()
    for variable, expected in zip(plain, views.printed(debug), strict=True):

        def same(text, wanted, error=PRECISION.get(expected["dtype"], 0)):  # noqa: B008
            exact = ast.literal_eval(wanted)
            return abs(ast.literal_eval(text) - exact) <= error * abs(exact)

        views.check_array(debug, variable, expected, same)
    assert debug.values(huge, filter="indexed", start=(1 << 28) - 1) == {"[268435455]": "7.0"}
    assert meta["value"] == "float32 (2, 3) meta <no data>"
    assert "SparseTensorImpl are not read" in sparse["value"]
    assert "storage is too small" in shrunk["value"]
    assert nested["value"] == "nested tensor"
    assert "fits no layout" in shown["odd"]["value"]

    first = "float32 (3, 2) cpu min=0.0 max=5.0 mean=2.5 nan=0 inf=0 [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]"
    expected = {"first": first, "given": first, "boxed": first, "sizes": "[3, 2]", "owned": "'owned'"}
    expected |= {"undefined": "undefined tensor", "whole": "7", "real": "2.5", "truth": "True"}
    expected |= {"complex": "(1-2j)", "none": "None", "number": "-3", "fraction": "0.25", "flag": "False"}
    expected |= {"text": "'héllo'", "list": "[4, 5, 6]", "tuple": "(1, 'two')"}
    expected |= {"accessor": first, "packed": first, "maybe": first, "layer": f"{{weight = {first}}}"}
    expected |= {
        "half": "1.5",
        "brain": "-2.5",
        "symbolic": "3",
        "symbolic_sizes": "[3, 2]",
        "numbers": "[4, 5]",
    }
    assert {name: shown[name]["value"] for name in expected} == expected
    assert shown["both"]["value"].startswith(f"{{{first}, float32 (3, 2) cpu min=0.0 max=10.0")
    assert debug.evaluate("(float)half + (float)brain") == "-1"
    named = (
        "py len(all), both[1].sum().item(), maybe is first, nothing, float(accessor.sum()), numbers, symbolic"
    )
    assert debug.evaluate(named) == f"({len(plain) + 5}, 30.0, True, None, 15.0, [4, 5], 3)"
    assert debug.evaluate("py (doubled - first).sum().item(), sizes, whole") == "(15.0, [3, 2], 7)"
    assert debug.evaluate("py first is given") == "True"

    debug.resume()
    assert debug.evaluate("x.shape", "layer", "hover") == "torch.Size([4, 3])"
    assert debug.evaluate("list(model.state_dict().keys())", "layer") == "['weight', 'bias']"
    assert debug.locals("layer")["x"] == debug.locals()["first"]
    assert debug.finish() == 0


def test_tvm_expression_reads_as_python_prints_it(debug):
    program, python = Source("views/tvm_values.py"), toolchain.frameworks_python()
    debug.launch(program, str(views.tvm_library()), "ir", python=python, breakpoints=[views.TVM.at("look")])
    debug.wait_stop(SLOW)
    debug.wait_output("ffi.Array")

    assert debug.locals()["object"] == debug.output().splitlines()[0]
    assert debug.finish() == 0


@pytest.mark.parametrize("compiler", [toolchain.GCC, toolchain.CLANG], ids=str)
def test_a_tvm_object_behind_the_streams_of_a_code_generator(debug, compiler):
    sources = [Source(f"values/generator/{name}.cpp") for name in ("source", "language", "host")]
    flags = [*views.tvm_flags(), "-DWITH_TVM"]
    library = toolchain.library("tvm_host", *sources, compiler=compiler, flags=flags) / "libtvm_host.so"
    code = (
        "import tvm.ir.supply, tvm_ffi\n"
        "names = tvm.ir.supply.UniqueNameSupply()\n"
        f"tvm_ffi.load_module({str(library)!r}).generate_with(names)"
    )
    debug.launch(code=code, python=toolchain.frameworks_python(), breakpoints=[sources[-1].at("emit")])
    debug.wait_stop(SLOW)

    expected = "ir.UniqueNameSupply: " + debug.evaluate("py repr(names)")[1:-1]
    assert debug.evaluate("this->name_supply_") == expected
    assert debug.values(debug.variables()["this"])["name_supply_"] == expected
    assert debug.locals()["out"] == '"int main("'
    assert debug.evaluate("py name_supply_.same_as(names), out") == "(True, 'int main(')"
    assert debug.finish() == 0


@pytest.mark.backend("gdb")
def test_frames_below_pytorchs_are_shown_without_reading_its_symbols(debug):
    program, python = Source("views/torch_views.py"), toolchain.frameworks_python()
    debug.launch(program, "1", python=python, path=[build()], breakpoints=[TENSORS.at("hook")])
    debug.wait_stop(SLOW)
    frames = debug.frames()
    theirs = next(each for each in frames if each.name.startswith("torch::autograd::Engine::"))
    ours = [each for each in frames if each.place and each.place.path == TENSORS.path][-1]

    assert "no debug information" in views.refusal(debug, "unknown", theirs, "hover")
    assert "No symbol" in views.refusal(debug, "unknown", theirs, "watch")
    assert "No symbol" in views.refusal(debug, "unknown", ours, "hover")
    assert debug.locals(ours)["first"].startswith("float32 (3, 2) cpu min=0.0 max=5.0")
    assert not any("libtorch_cpu" in str(each) for each in debug.client.events("progressStart"))
    debug.set_breakpoints(TENSORS)
    assert debug.step_out().reason == "step"
    assert debug.finish() == 0
