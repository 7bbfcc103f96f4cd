"""Each language's values as seen from the other, compared with what the program prints."""

import ast
import os
import subprocess
import time

import pytest

from tests.harness import bindings, toolchain, views
from tests.harness.markers import Source
from tests.harness.views import PROBE, STOPS, refusal

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 6))]


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(each, marks=pytest.mark.full) for each in ("3.10", "3.13", "3.15"))]
)
def test_python_objects_in_a_native_frame(debug, version):
    python = toolchain.interpreter(version) if version else toolchain.PYTHON
    stops = [PROBE.at(name) for name in ("hold", "pending", "broken", "half_built", "level")]
    debug.launch(STOPS, "views", path=views.probe(python), breakpoints=stops, python=python)
    debug.wait_stop()

    item = debug.variables()["item"]
    assert item["value"] == repr({"numbers": [1, 2.5, "é"], "big": 2**70, "call": "f(x)"})
    numbers = debug.children(item)["'numbers'"]
    assert debug.values(numbers) == {"0": "1", "1": "2.5", "2": "'é'"}
    assert "ob_type" in debug.children(debug.children(item)["[raw]"])
    assert "pydevd" not in open(f"/proc/{debug.pid}/maps").read()  # noqa: SIM115

    assert debug.evaluate("py item['numbers'][:count - 1] + [word]", context="repl") == "[1, 2.5, 'héllo']"
    assert debug.evaluate("py [point for point in model.weights]") == "['bias']"
    assert debug.evaluate("py kept = count * 2", context="repl") == ""
    assert debug.evaluate("py kept") == "6"
    assert "point is" in refusal(debug, "py point")
    assert "without py" in refusal(debug, "py count = 9")
    request = {"frameId": debug.frame().id, "text": "py item.ke", "column": 11}
    assert [each["label"] for each in debug.client.request("completions", request)["targets"]] == ["keys"]
    change = {"variablesReference": numbers["variablesReference"], "name": "0", "value": "4 * 2"}
    assert debug.client.request("setVariable", change)["value"] == "8"
    assert debug.evaluate("item", context="hover").startswith("{'numbers': [8, ")

    debug.resume()
    item = debug.variables()["item"]
    assert item["value"] == "[Model(bias), <Level.LOW: 1>]"
    assert debug.values(debug.children(item)["0"])["weights"] == "{'bias': [1, 2]}"

    assert debug.resume().where == "probe.cpp:pending"
    count = debug.evaluate("item->ob_refcnt")
    assert debug.locals()["item"] == "Model(bias)"
    assert debug.evaluate("item->ob_refcnt") == count
    debug.children(debug.variables()["item"])
    assert debug.locals("views")["model"] == "Model(bias)"
    assert "FileNotFoundError" in refusal(debug, "py open('/no/such/file' + str(item))")

    debug.resume()
    shown = debug.locals()
    assert (shown["null"], shown["wild"]) == ("NULL", "<invalid object at 0x1230>")
    assert (shown["half"], shown["list"], shown["type"]) == ("(1, <NULL>)", "[1, 'two']", "<class 'tuple'>")
    assert shown["dangling"].startswith("<invalid object")
    assert debug.values(debug.variables()["half"])["1"] == "NULL"
    for name in ("null", "wild", "half"):
        assert "cannot be given" in refusal(debug, f"py repr({name})")

    assert debug.resume().where == "probe.cpp:half_built"
    assert debug.locals()["self"].endswith("(may be half-built)")
    assert "SIGSEGV" in refusal(debug, "py repr(self)")
    debug.resume()
    gadget = debug.variables()["self"]
    assert gadget["value"] == "Gadget(5)"
    assert debug.values(gadget)["label"] == "['tag']"
    assert debug.values(gadget)["[Python view]"] == "Gadget(5)"

    assert debug.finish() == 0
    assert debug.output() == "0\n(1, 1, 0)\n(1, 2)\n5\n"


@pytest.mark.parametrize("seed", SEEDS)
def test_nested_values_read_as_the_program_prints_them(debug, seed):
    debug.run_to(PROBE.at("hold"), Source("views/nested.py"), str(seed), path=views.probe())

    def tree(variable):
        children = debug.children(variable) if variable["variablesReference"] else {}
        return [variable["value"], {name: tree(each) for name, each in children.items() if name != "[raw]"}]

    assert list(tree(debug.variables()["item"])[1].values()) == views.printed(debug)


def test_huge_and_cyclic_values_open_at_once(debug):
    debug.run_to(PROBE.at("hold"), STOPS, "large", path=views.probe())
    debug.evaluate("1", "large")

    started = time.monotonic()
    native, python = debug.children(debug.variables()["item"]), debug.variables("large")
    for many, cycle in [(native["0"], native["1"]), (python["many"], python["cycle"])]:
        assert many["indexedVariables"] == 10_000_000
        assert debug.values(many, filter="indexed", start=9_999_999, count=5) == {"9999999": "'last'"}
        assert debug.values(debug.children(cycle)["0"])["0"] == cycle["value"]
    assert time.monotonic() - started < 3


def test_views_in_a_core_file(debug, tmp_path):
    env = {**os.environ, "PYTHONPATH": str(views.probe()[0]), "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([toolchain.PYTHON, STOPS, "dump"], cwd=tmp_path, env=env, capture_output=True)
    debug.start("attach", debug.configuration(coreDumpPath=next(tmp_path.glob("core*")), python=None))
    debug.wait_stop()

    model, _, array, _ = debug.children(debug.variables("fault")["item"]).values()
    assert debug.values(model) == {"weights": "{'bias': [1, 2]}", "[read from memory]": "this is a core file"}
    assert array["value"] == debug.locals("dump")["array"] == "int64 (3,) cpu min=0 max=2 mean=1 [0, 1, 2]"
    assert debug.values(debug.children(debug.variables("dump")["gadget"])["[C++ view]"])["label"] == "'é'"
    assert "core file" in refusal(debug, "py item", "fault")


BUILDERS = {"pybind11": toolchain.pybind11_extension, "nanobind": toolchain.nanobind_extension}


@pytest.mark.parametrize(
    "compiler", [toolchain.GCC, pytest.param(toolchain.CLANG, marks=pytest.mark.full)], ids=str
)
@pytest.mark.parametrize("binding", BUILDERS)
@pytest.mark.beyond_lldb_18
def test_bound_classes_and_wrappers(debug, binding, compiler):
    source, program = Source(f"views/with_{binding}.cpp"), Source("views/bound.py")
    debug.run_to(program.at("call"), program, path=[BUILDERS[binding]("animals", source, compiler=compiler)])

    variables = debug.variables()
    line = variables.pop("array")["value"]
    assert line == "float32 (3, 2) cpu min=0.0 max=5.0 mean=2.5 nan=0 inf=0 [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]"
    behind = {name: debug.children(each)["[C++ view]"] for name, each in variables.items()}
    assert behind["dog"]["type"] == "zoo::Dog"
    assert debug.values(behind["dog"]) == {"tag": "9", "legs_": "4", "name_": '"Rex"'}
    assert debug.values(behind["cat"]) == {"legs_": "4"}
    assert debug.values(debug.children(behind["pen"])["sizes_"]) == {"[0]": "2", "[1]": "3"}
    assert behind["unborn"]["value"] == "<not constructed>"
    change = {"variablesReference": behind["dog"]["variablesReference"], "name": "legs_", "value": "3"}
    assert debug.client.request("setVariable", change)["value"] == "3"

    debug.set_breakpoints(source, source.at("look"))
    debug.resume()
    shown = debug.variables()
    assert (shown["object"]["value"], shown["empty"]["value"]) == ("[1, 'two']", "NULL")
    assert shown["handle"]["value"].endswith("not constructed>")
    assert debug.values(shown["holder"]) == {"held": "[1, 'two']", "extra": "6"}
    dog = debug.children(shown["table"])["'dog'"]
    assert debug.values(debug.children(dog)["[C++ view]"])["legs_"] == "3"
    assert shown["array"]["value"] == line
    assert debug.evaluate("py len(object) + table['dog'].legs()") == "5"
    assert debug.finish() == 0
    assert debug.output() == "3\n"


@pytest.mark.full
def test_a_handle_in_a_register(debug):
    source = Source("views/with_nanobind.cpp")
    built = toolchain.nanobind_extension("animals", source, compiler=toolchain.GCC_O2)
    debug.run_to(source.at("look"), Source("views/bound.py"), path=[built])

    assert debug.locals()["handle"].endswith("not constructed>")


def test_a_library_whose_code_shares_a_segment_with_its_header(debug):
    """That is how gold links, and GNU ld on arm64."""
    program, source = Source("transparency/lifetimes.py"), Source("transparency/counted.cpp")
    built = toolchain.extension("counted", source, flags=["-Wl,-z,noseparate-code"])
    debug.run_to(program.at("counted"), program, "counted", path=[built])

    assert debug.children(debug.variables()["first"])["[C++ view]"]["type"] == "CounterObject"


def test_cython_and_c_api_classes(debug):
    built, program = bindings.cython(toolchain.GCC), Source("views/counters.py")
    debug.run_to(program.at("made"), program, path=built.path + views.probe())

    behind = {name: debug.children(each)["[C++ view]"] for name, each in debug.variables().items()}
    assert debug.values(behind["counter"])["current"] == "10"
    assert debug.values(behind["gadget"])["label"] == "['tag']"

    debug.set_breakpoints(built.native, built.native.at("property"))
    debug.resume()
    assert debug.locals()["self"].startswith("<shapes.Counter object at")
    assert debug.evaluate("py type(self).__name__") == "'Counter'"


@pytest.mark.parametrize("seed", SEEDS)
def test_numpy_and_dlpack_views_read_as_the_program_prints_them(debug, seed):
    source = Source("views/arrays.cpp")
    folders = [("numpy", "numpy/_core/include"), ("apache-tvm-ffi", "tvm_ffi/include")]
    built = toolchain.extension(
        "arrays", source, flags=[f"-I{toolchain.package_file(*it)}" for it in folders]
    )
    debug.run_to(source.at("look"), Source("views/numpy_views.py"), str(seed), path=[built])

    def same(shown, wanted):
        return ast.literal_eval(shown) == ast.literal_eval(wanted)

    shown = debug.variables()
    for name, printed in zip(("arrays", "tensors"), views.printed(debug), strict=True):
        for variable, expected in zip(debug.children(shown[name]).values(), printed, strict=True):
            views.check_array(debug, variable, expected, same)

    assert shown["brain"]["value"] == "bfloat16 (2,) cpu min=-2.5 max=1.5 mean=-0.5 nan=0 inf=0 [1.5, -2.5]"
    assert shown["remote"]["value"] == "bfloat16 (2,) cuda:1 <in device memory>"
    assert list(debug.values(shown["remote"])) == ["dtype", "shape", "strides", "device", "[raw]"]
    assert shown["zeroed"]["value"].startswith("<Not a valid DLTensor>")
    assert shown["huge"]["indexedVariables"] == 1 << 28 and shown["huge"]["namedVariables"]
    assert debug.values(shown["huge"], filter="indexed", start=(1 << 28) - 1) == {"[268435455]": "7.0"}
    assert debug.evaluate("py float(huge[-1])") == "7.0"


def test_tvm_values(debug):
    debug.run_to(views.TVM.at("look"), Source("views/tvm_values.py"), str(views.tvm_library()))
    debug.wait_output("ffi.Array")

    count = debug.evaluate("object.data_.data_->header_.combined_ref_count")
    shown = debug.locals()
    assert [shown["object"], shown["array"]] == debug.output().splitlines()
    assert shown["boxed"] == shown["object"]
    assert (shown["none"], shown["null"], shown["number"]) == ("None", "None", "int: 5")
    assert shown["real"] == "float: 2.5" and "float32" in shown["dtype"]
    assert shown["brief"].endswith(": 'é'") and shown["text"] == "ffi.String: 'more than seven bytes'"
    assert shown["tensor"] == "int64 (3,) cpu min=0 max=2 mean=1 [0, 1, 2]"
    assert debug.evaluate("object.data_.data_->header_.combined_ref_count") == count
    assert debug.evaluate("py object['key'][1] + number") == "7"
    assert debug.finish() == 0
