"""An array's line, rows and pages, compared with NumPy's own answers."""

import os
import subprocess

import numpy
import pytest

from tests.harness import toolchain, views
from tests.harness.markers import Source
from tests.harness.story import Breakpoint
from tests.harness.views import PROBE

PROGRAM = Source("views/array_statistics.py")
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 6))]


def statistics(line):
    return dict(word.split("=") for word in line.partition(" [")[0].split() if "=" in word)


def lines(debug, variable):
    return [each["value"] for name, each in debug.children(variable).items() if name.isdigit()]


@pytest.mark.parametrize("seed", SEEDS)
def test_statistics_are_numpys_and_the_same_at_every_kind_of_stop(debug, new_debug, tmp_path, seed):
    stops = [PROGRAM.at("call"), PROBE.at("hold")]
    debug.launch(PROGRAM, str(seed), "hold", path=views.probe(), breakpoints=stops)
    debug.wait_stop()
    shown = lines(debug, debug.variables()["views"])

    for line, expected in zip(shown, views.printed(debug), strict=True):
        found = {name: float(text) for name, text in statistics(line).items()}
        expected = {name: float(text) for name, text in expected.items()}
        assert found == {**expected, "mean": pytest.approx(expected["mean"], rel=1e-5)}, line

    debug.resume()
    assert lines(debug, debug.variables()["item"]) == shown

    env = {**os.environ, "PYTHONPATH": str(views.probe()[0]), "OPENBLAS_NUM_THREADS": "1"}
    command = [
        "sh",
        "-c",
        'ulimit -c unlimited; exec "$@"',
        "-",
        toolchain.PYTHON,
        PROGRAM,
        str(seed),
        "fault",
    ]
    subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
    dead = new_debug()
    dead.start("attach", dead.configuration(coreDumpPath=next(tmp_path.glob("core*")), python=None))
    dead.wait_stop()
    assert lines(dead, dead.variables("fault")["item"]) == shown


def test_one_nan_shows_and_large_statistics_are_a_click_away(debug):
    debug.run_to(PROGRAM.at("call"), PROGRAM, "1", "hold", path=views.probe())
    variables = debug.variables()

    assert variables["square"]["value"].startswith(
        "float32 (1000, 1000) cpu min=0.0 max=0.0 mean=0 nan=1 inf=0 ["
    )
    rows = debug.values(variables["square"], filter="indexed", start=616, count=2)
    assert [statistics(line)["nan"] for line in rows.values()] == ["0", "1"]
    assert variables["large"]["value"].startswith("float64 (2, 1048576) cpu [1.0, ")
    lazy = debug.children(variables["large"], filter="named")["[statistics]"]
    assert lazy["presentationHint"] == {"lazy": True}
    assert list(debug.values(lazy).values()) == ["min=1.0 max=1.0 mean=1 nan=0 inf=0"]
    assert "size" in debug.children(debug.children(variables["cube"], filter="named")["[Python view]"])
    assert debug.evaluate("cube", context="clipboard") == str(numpy.arange(24).reshape(2, 3, 4).tolist())
    assert variables["words"]["value"] == "U5 (2,) cpu ['a', 'héllo']"
    inside = f"{{'<Tensor object at 0x1>': [{variables['square']['value']}, 1]}}"
    assert debug.evaluate("{'<Tensor object at 0x1>': [square, 1]}") == inside


def test_an_array_has_its_line_in_any_holder_and_in_a_log_message(debug):
    program, line = Source("values/holders.py"), "float64 (2000,) cpu min=0.0 max=0.0 mean=0 nan=1 inf=0 "
    line += "[" + "0.0, " * 10 + "...]"
    logpoint = Breakpoint(program.at("log"), log="{array}; {holders[2]}; {'text'}")
    debug.launch(program, path=views.probe(), breakpoints=[logpoint, program.at("call"), PROBE.at("hold")])
    expected = [
        f"OrderedDict({{'weight': {line}}})",
        f"deque([{line}])",
        f"Pair(first={line}, second=1j)",
        f"Batch(data={line})",
        f"SimpleNamespace(data=({line},))",
        f"[{line}, its own]",
        f"[{line}, ...]",
    ]

    debug.wait_stop()
    assert lines(debug, debug.variables()["holders"]) == expected
    assert debug.output("console") == f"{line}; {expected[2]}; text\n"
    whole = [0.0] * 1000 + [numpy.nan] + [0.0] * 999
    assert debug.evaluate("holders[3]", context="clipboard") == f"Batch(data={whole})"
    debug.resume()
    assert lines(debug, debug.variables()["item"])[:-1] == expected[:-1]
    assert debug.finish() == 0
    assert debug.output() == "0\n"


def test_an_element_is_set_and_watched(debug):
    debug.run_to(PROGRAM.at("call"), PROGRAM, "1", "hold", path=views.probe())
    variables = debug.variables()
    row = debug.children(debug.children(variables["cube"])["[1]"])["[1, 2]"]
    element = debug.children(row)["[1, 2, 3]"]
    assert debug.evaluate(f"int({element['evaluateName']})") == element["value"] == "23"

    def change(owner, name, value):
        return {"variablesReference": owner["variablesReference"], "name": name, "value": value}

    assert debug.client.request("setVariable", change(row, "[1, 2, 3]", "-5"))["value"] == "-5"
    assert debug.client.request("setVariable", change(variables["words"], "[0]", "'xyz'"))["value"] == "'xyz'"
    assert "fits int64" in debug.client.refusal("setVariable", change(row, "[1, 2, 3]", "1.5"))
    assert "fits U5" in debug.client.refusal("setVariable", change(variables["words"], "[0]", "'sixsix'"))
    assert "read-only" in debug.client.refusal("setVariable", change(variables["frozen"], "[0]", "1"))
    watch = debug.client.request("dataBreakpointInfo", change(row, "[1, 2, 3]", ""))
    assert watch["dataId"] == f"{int(debug.evaluate('cube.ctypes.data')) + 23 * 8:#x}/8"

    assert debug.finish() == 0
    assert debug.output().splitlines()[1] == "[20, 21, 22, -5] ['xyz', 'héllo']"


def test_the_viewers_pages(debug):
    debug.run_to(PROBE.at("hold"), PROGRAM, "1", "hold", path=views.probe())
    frame = {"frameId": debug.frame("main").id}

    def window(name, *ranges):
        items = [dict(zip(("start", "stop", "step"), each, strict=True)) for each in ranges]
        return frame | {"name": name, "window": items, "texts": True}

    described = debug.client.request("arrayPage", frame | {"name": "square"})
    assert (described["version"], described["shape"], described["dtype"]) == (1, [1000, 1000], "float32")
    page = debug.client.request("arrayPage", window("cube", (0, 9, 1), (1, 2, 1), (0, 4, 3)))
    assert (page["counts"], page["numbers"]) == ([2, 1, 2], [4, 7, 16, 19])
    page = debug.client.request("arrayPage", window("square", (617, 618, 1), (802, 804, 1)))
    assert (page["numbers"], page["texts"]) == ([0, "nan"], ["0.0", "nan"])
    assert "Narrow it" in debug.client.refusal("arrayPage", window("square", (0, 999, 1), (0, 999, 1)))
    assert "each of the 3 axes" in debug.client.refusal("arrayPage", window("cube", (0, 1, 1)))
    assert "not an array" in debug.client.refusal("arrayPage", frame | {"name": "views"})


def test_eigen_and_boost_python(debug):
    source, version = Source("views/matrices.cpp"), toolchain.interpreter("debian")
    digits = toolchain.run(version, "-c", "import sys; print('%d%d' % sys.version_info[:2], end='')")
    flags = ["-I/usr/include/eigen3", f"-lboost_python{digits}"]
    built = toolchain.extension("matrices", source, python=version, flags=flags) / "matrices.so"
    debug.run_to(
        source.at("look"), code=f"import ctypes; ctypes.PyDLL({str(built)!r}).look()", python=version
    )
    debug.wait_output("tensor")
    variables = debug.variables()

    for name, *printed in map(str.split, debug.output().splitlines()):
        assert [*map(float, views.elements(debug, variables[name]).values())] == [*map(float, printed)], name
    assert variables["block"]["value"].startswith("float64 (2, 2) cpu min=49.0 max=121.0")
    element = debug.children(debug.children(variables["turned"])["[3]"])["[3, 1]"]
    assert (element["evaluateName"], element["value"]) == ("py turned[3, 1]", "100.0")
    assert variables["list"]["value"] == variables["object"]["value"] == "['item']"
