"""With debugging on: the requests of JupyterLab and of VS Code."""

import json
import os

import pytest

from tests.harness.markers import Source

CORE = Source("core/core.cpp")
CALLBACK = "\n\nimport core\ndef triple(value):\n    result = value * 3\n    return result"
CALLER = "%pwd\nlevel = 5\nanswer = core.apply(triple, level)\nanswer"


def at(marker):
    return str(CORE.path), CORE.at(marker).line


def test_from_a_cell_into_cpp_and_back_into_another(notebook):
    # It is defined before debugging is on, and IPython drops its empty lines.
    notebook.run(CALLBACK)
    # After a fork, IPython starts its history's thread anew.
    notebook.run("!true")
    notebook.debug()
    callback, caller = notebook.cell(CALLBACK), notebook.cell(CALLER, 3)
    key = notebook.begin(CALLER)
    assert notebook.stopped() == [(caller, 3)]
    assert notebook.variables().keys() == {"core", "level"}
    assert [it["name"] for it in notebook.ask("threads")["threads"]] == ["MainThread"]
    assert notebook.step("stepIn") == [at("apply"), (caller, 3)]
    notebook.step("next")
    assert notebook.step("next")[0] == at("apply_call")
    assert (notebook.variables()["level"], notebook.evaluate("level + 1")) == ("5", "6")
    assert notebook.evaluate("triple(level)", frame=1) == "15"
    assert "// @apply" in notebook.ask("source", source={"path": str(CORE.path)})["content"]

    # The kernel is frozen, and yet a front end that connects now finds it alive, and finds the stop.
    with notebook.manager.connect_hb() as heart:
        heart.send(b"ping")
        assert heart.poll(30_000) and heart.recv() == b"ping"
    assert notebook.control("kernel_info_request", {})["language_info"]["name"] == "python"
    info = notebook.ask("debugInfo")
    assert info["stoppedThreads"] == [notebook.thread]
    assert info["breakpoints"] == [{"source": caller, "breakpoints": [{"line": 3}]}]
    assert "level" in [it["name"] for it in notebook.ask("inspectVariables")["variables"]]
    frame = notebook.frames[0]["id"]
    assert notebook.ask("richInspectVariables", variableName="level", frameId=frame)["data"] == {
        "text/plain": "5"
    }
    notebook.ask("copyToGlobals", srcVariableName="level", dstVariableName="native", srcFrameId=frame)

    assert notebook.step("stepIn") == [(callback, 5), at("apply_call"), (caller, 3)]
    assert notebook.ask("source", source={"path": callback})["content"] == CALLBACK
    notebook.evaluate("from IPython.display import HTML; page = HTML('<b>é</b>'); value = 7")
    notebook.evaluate("globals()['page'] = __import__('IPython').display.HTML('<b>é</b>')")
    rich = notebook.ask("richInspectVariables", variableName="page", frameId=notebook.frames[0]["id"])
    assert rich["data"]["text/html"] == "<b>é</b>"
    assert notebook.step("stepOut")[0][0] == str(CORE.path)
    assert notebook.step("stepOut") == [(caller, 3)]
    assert notebook.step("next") == [(caller, 4)]
    # A step off the end of the cell ends there.
    notebook.go("next")
    assert notebook.finish(key).value == "21"
    assert notebook.run("items = [native, 2]\nnative").value == "5"

    # The variables of an idle kernel, and the sources that JupyterLab offers to open.
    listed = {it["name"]: it for it in notebook.ask("inspectVariables")["variables"]}
    children = notebook.ask("variables", variablesReference=listed["items"]["variablesReference"])
    assert {"5", "2"} <= {it["value"] for it in children["variables"]}
    assert "out of date" in notebook.attempt("variables", variablesReference=1)["message"]
    assert notebook.ask("richInspectVariables", variableName="page")["data"]["text/html"] == "<b>é</b>"
    assert str(CORE.path) in [it["path"] for it in notebook.ask("modules")["modules"]]

    # Debugging goes off and on, also at a stop, and the kernel keeps its state.
    for turn in range(3):
        assert notebook.break_at(*at("compute"))[0]["verified"]
        key = notebook.begin(code := f"core.compute(answer + {turn})")
        assert notebook.stopped()[0] == at("compute")
        assert notebook.ask("source", source=notebook.frames[1]["source"])["content"] == code
        notebook.ask("disconnect", restart=False, terminateDebuggee=False)
        assert notebook.finish(key).value == str(43 + 2 * turn)
        assert notebook.run(CALLER).value == "15"
        assert notebook.run("answer = 21\ncore.compute(1)").value == "3"
        notebook.debug()

    # A crash is reported, and is also a stop.
    key = notebook.begin("core.crash()")
    assert notebook.stopped()[0] == at("crash") and notebook.variables() == {"nowhere": "0x0"}
    notebook.go()
    assert "demo::crash" in notebook.finish(key).traceback


def test_the_requests_of_vs_code(notebook):
    """They follow the source of its Jupyter extension, which counts lines as IPython does."""

    def start(mode, code, line):
        notebook.ask(
            "initialize", clientID="vscode", adapterID="Python Kernel Debug Adapter", pathFormat="path"
        )
        assert notebook.ask("debugInfo")["stoppedThreads"] == []
        notebook.ask(
            "attach", type="Python Kernel Debug Adapter", justMyCode=True, __mode=mode, __cellIndex=1
        )
        notebook.event("initialized")
        path = notebook.cell(code, line)
        notebook.ask("setFunctionBreakpoints", breakpoints=[])
        notebook.ask("setExceptionBreakpoints", filters=[], filterOptions=[{"filterId": "uncaught"}])
        assert notebook.run("import debugpy\ndebugpy.debug_this_thread()").reply["status"] == "ok"
        notebook.ask("configurationDone")
        return path, notebook.begin(code)

    def finish(path, key, value):
        assert notebook.finish(key).value == value
        notebook.run(f"import os\nos.remove({path!r})")
        notebook.ask("disconnect", restart=False)

    notebook.run(CALLBACK)
    code = "\n\nimport asyncio\nawait asyncio.sleep(0)\nn = core.compute(2)\nn"
    path, key = start(1, code, 3)
    assert notebook.stopped() == [(path, 3)] and notebook.stop["hitBreakpointIds"]
    raw = notebook.evaluate("__import__('json').dumps(list(range(999)))", format={"rawString": True})
    assert json.loads(raw) == list(range(999))
    [item] = notebook.ask("completions", frameId=notebook.frames[0]["id"], text="1+trip", column=7)["targets"]
    assert (item["label"], item["start"], item["length"]) == ("triple", 2, 4)
    assert notebook.step("stepIn") == [at("compute"), (path, 3)]
    page = notebook.ask("stackTrace", threadId=notebook.thread, startFrame=1, levels=19)
    assert ([it["line"] for it in page["stackFrames"]], page["totalFrames"]) == ([3], 2)
    notebook.go()
    finish(path, key, "5")

    # Run by Line does not stay in C++.
    path, key = start(0, code, 3)
    assert notebook.stopped() == [(path, 3)]
    assert notebook.step("stepIn") == [(path, 3)] and notebook.stop["reason"] == "step"
    assert notebook.step("stepIn") == [(path, 4)]
    notebook.go("stepIn")
    finish(path, key, "5")


@pytest.mark.full
def test_pause_interrupt_exceptions_and_shutdown(notebook):
    notebook.debug()
    key = notebook.begin("import time\nprint('asleep')\nwhile True: time.sleep(0.01)")
    notebook.output(key, "asleep")
    notebook.ask("pause", threadId=1)
    assert notebook.stopped()[-1][1] == 3
    notebook.manager.interrupt_kernel()
    assert notebook.finish(key).reply["ename"] == "KeyboardInterrupt"

    key = notebook.begin("x = 1\nbreakpoint()\nx")
    assert [line for _, line in notebook.stopped()] == [2]
    notebook.go()
    assert notebook.finish(key).value == "1"

    notebook.ask("setExceptionBreakpoints", filters=["userUnhandled"])
    key = notebook.begin("x = 0\n1 / x")
    assert [line for _, line in notebook.stopped()] == [2] and notebook.stop["text"] == "ZeroDivisionError"
    notebook.go()
    assert notebook.finish(key).reply["ename"] == "ZeroDivisionError"

    # The thread that lists variables must go on answering.
    code = "class Shy:\n    def __repr__(self):\n        return 'shy'\nshy = Shy()"
    notebook.cell(code, 3)
    notebook.run(code)
    assert "shy" in [it["value"] for it in notebook.ask("inspectVariables")["variables"]]

    notebook.break_at(*at("compute"))
    notebook.begin("import atexit, core, os\natexit.register(os.mkdir, 'left')\ncore.compute(1)")
    assert notebook.stopped()[0] == at("compute")
    notebook.manager.shutdown_kernel()
    assert (notebook.folder / "left").exists()


@pytest.mark.full
def test_stepping_into_an_installed_package(new_notebook, installed):
    notebook = new_notebook(prefix=installed("--step-into=shlex"))
    notebook.debug()
    path = notebook.cell(code := "import shlex\nshlex.quote('a')", 2)
    [refused] = notebook.break_at(json.__file__, 200)
    assert not refused["verified"] and "--step-into" in refused["message"]
    notebook.begin(code)
    notebook.stopped()
    assert [os.path.basename(it) for it, _ in notebook.step("stepIn")] == ["shlex.py", os.path.basename(path)]


CYTHON = """
%%cython -c=-O0 -c=-g
def total(int n):
    cdef int result = 0
    result += n * {}
    return result
"""


@pytest.mark.full
def test_cython_in_a_cell_that_is_run_again(notebook):
    notebook.run("%load_ext cython")
    notebook.debug()
    caller = notebook.cell("total(4)")
    for factor in (2, 3, 3):
        path = notebook.cell(code := CYTHON.format(factor), 5)
        assert notebook.run(code).reply["status"] == "ok"
        key = notebook.begin("total(4)")
        assert notebook.stopped() == [(path, 5), (caller, 1)]
        assert notebook.step("next")[0] == (path, 6)
        assert notebook.variables()["result"] == str(4 * factor)
        notebook.go()
        assert notebook.finish(key).value == str(4 * factor)
    notebook.break_at(path)
    notebook.cell("total(4)", 1)
    key = notebook.begin("total(4)")
    notebook.stopped()
    assert notebook.step("stepIn") == [(path, 4), (caller, 1)]
    notebook.ask("disconnect")
    notebook.finish(key)

    count = notebook.run("%%cython -c=-O0 -c=-g\ndef fall():\n    cdef int* p = NULL\n    p[0] = 1").reply
    assert f"fall at Cell In[{count['execution_count']}], line 4" in notebook.run("fall()").traceback
