"""Launch keys, the program's streams and exit code, refusals, and the ways a session ends."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest

from tests.harness import toolchain
from tests.harness.client import SERVER, TIMEOUT, Client
from tests.harness.markers import Source
from tests.harness.processes import Family, is_alive, wait_gone
from tests.harness.story import Debug

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
SPIN = Source("core/spin.py")
REPORT = Source("launch/report.py")

one_backend = pytest.mark.backend("gdb")


def test_script_gets_its_arguments_and_environment(debug, tmp_path):
    folder = tmp_path / "a földer"
    folder.mkdir()
    env_file = tmp_path / "story.env"
    env_file.write_text('# A comment\nSTORY_FILE="from file"\nSTORY_BOTH=from file\n')
    args = ["two words", "$HOME", "é'\"", "--port"]
    env = {"STORY_ENV": "from env", "STORY_BOTH": "from env"}

    debug.launch(REPORT, *args, cwd=folder, env=env, envFile=env_file, pythonArgs=["-O"])

    assert debug.wait_exit() == 3
    assert json.loads(debug.output("stdout")) == {
        "argv": [str(REPORT.path), *args],
        "cwd": str(folder),
        "name": "__main__",
        "path": str(REPORT.path.parent),
        "optimize": 1,
        "env": {"STORY_FILE": "from file", **env},
    }
    assert debug.output("stderr") == '*stopped,reason="héllo"\n'


def test_module_runs_pytest(debug, core):
    case = Source("core/pytest_case.py")
    args = ["-q", "--noconftest", "-c", os.devnull, "-p", "no:cacheprovider", "--rootdir=.", case]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    debug.run_to(CORE.at("compute"), None, *args, module="pytest", path=core, env=env)

    assert debug.stack()[:2] == ["demo::compute core.cpp:compute", "test_compute pytest_case.py:assert"]
    assert debug.finish() == 0
    assert "1 passed" in debug.output()


def test_code_runs_without_a_file(debug, core):
    debug.run_to(CORE.at("compute_sum"), code="import core\nprint(core.compute(4))", path=core)

    assert debug.locals()["doubled"] == "8"
    assert debug.finish() == 0
    assert debug.output() == "9\n"


def test_terminal_takes_input(debug, core):
    greet = Source("launch/greet.py")
    debug.launch(greet, path=core, console="integratedTerminal", breakpoints=[CORE.at("compute_call")])
    debug.terminal.wait_text("name? ")
    debug.terminal.type("Ada\n")

    debug.wait_stop()
    assert debug.locals()["n"] == "3"
    assert debug.finish() == 4
    debug.terminal.wait_text("hello Ada True")
    assert debug.output() == ""


@one_backend
@pytest.mark.parametrize("no_debug", [False, True])
def test_the_environment_is_not_typed_into_the_terminal(new_debug, tmp_path, no_debug):
    (tmp_path / "secrets.env").write_text("TOKEN=hush-é")
    debug = new_debug(env={"UNWANTED": "1"})
    keys = {"envFile": tmp_path / "secrets.env", "env": {"UNWANTED": None}, "noDebug": no_debug}
    code = "import os; print(os.environ['TOKEN'], 'UNWANTED' in os.environ)"

    debug.launch(code=code, console="integratedTerminal", **keys)

    debug.terminal.wait_text("hush-é False")
    assert "hush" not in str(debug.terminal.arguments)


@one_backend
def test_stop_on_entry_is_before_the_first_line(debug):
    debug.launch(REPORT, stopOnEntry=True)

    stop = debug.wait_stop()
    assert (stop.reason, stop.where) == ("entry", "report.py:first")
    assert stop.thread == debug.pid
    assert debug.finish() == 3


@one_backend
def test_no_debug_ignores_breakpoints(debug, core):
    debug.launch(SIMPLE, path=core, noDebug=True, breakpoints=[SIMPLE.at("first"), CORE.at("compute")])

    assert debug.wait_exit() == 0
    assert debug.output() == "41 42 43\n"


def test_death_by_signal_is_128_plus_its_number(debug, core):
    debug.launch(Source("core/endings.py"), "kill", path=core)

    assert debug.wait_exit() == 128 + 9


def test_cppdbg_keys_reach_the_native_debugger(debug):
    built_in = "/nonexistent/build"
    moved = toolchain.extension("core", CORE, flags=[f"-fdebug-prefix-map={CORE.path.parent}={built_in}"])
    set_limit, show_limit = {
        "gdb": ("set listsize 37", "show listsize"),
        "lldb": ("settings set stop-line-count-after 37", "settings show stop-line-count-after"),
    }[debug.backend]
    setup = [
        {"text": "-enable-pretty-printing"},
        {"text": "no-such-command", "ignoreFailures": True},
        {"text": set_limit},
    ]
    file_map = {built_in: CORE.path.parent}
    debug.run_to(CORE.at("twice"), SIMPLE, path=[moved], sourceFileMap=file_map, setupCommands=setup)

    assert debug.frames()[1].place == CORE.at("compute_call")
    assert "37" in debug.evaluate(f"-exec {show_limit}", context="repl") + debug.output("console")


def test_log_holds_all_three_conversations(debug, core):
    debug.run_to(CORE.at("compute"), SIMPLE, path=core)
    debug.finish()
    debug.client.request("disconnect")
    debug.client.hang_up()
    debug.client.process.wait(TIMEOUT)

    log = debug.client.files["server log"].read_text()
    assert "configurationDone" in log
    assert "debugpy ->" in log
    assert f"{debug.backend} ->" in log


# Refusals


@one_backend
@pytest.mark.parametrize(
    ("keys", "named"),
    [
        pytest.param({"program": "/nonexistent/main.py"}, ["/nonexistent/main.py"], id="no-program"),
        pytest.param({"program": None}, ["program", "module"], id="nothing-to-run"),
        pytest.param({"program": sys.executable}, ["program", "python"], id="interpreter-as-program"),
        pytest.param({"python": "/nonexistent/python"}, ["/nonexistent/python"], id="no-interpreter"),
        pytest.param({"cwd": "/nonexistent/folder"}, ["/nonexistent/folder"], id="no-cwd"),
        pytest.param({"args": 5}, ["args"], id="args-type"),
        pytest.param({"stopOnEntry": "yes"}, ["stopOnEntry"], id="flag-type"),
        pytest.param({"MIMode": "windbg"}, ["MIMode", "gdb", "lldb"], id="no-such-mode"),
    ],
)
def test_bad_configuration_is_refused_with_its_cause(debug, keys, named):
    message = debug.failed_launch(**{"program": REPORT, **keys})

    assert [word for word in named if word not in message] == [], message
    assert set(debug.client.family.members()) <= {debug.client.process.pid}


def test_missing_debugger_is_refused(debug):
    assert "/nonexistent/debugger" in debug.failed_launch(REPORT, miDebuggerPath="/nonexistent/debugger")
    assert debug.output() == ""


def test_denied_ptrace_is_refused_before_user_code_runs(new_debug):
    wrapper = toolchain.executable("deny_ptrace", Source("launch/deny_ptrace.cpp")) / "deny_ptrace"
    debug = new_debug(command=[wrapper, *SERVER])

    assert "ptrace" in debug.failed_launch(REPORT).lower()
    assert debug.output() == ""


@one_backend
def test_unknown_key_is_named_with_the_nearest_known_one(debug):
    debug.launch(REPORT, stopOnEntri=True)

    assert debug.wait_exit() == 3
    told = debug.output("important")
    assert "stopOnEntri" in told
    assert "stopOnEntry" in told


@one_backend
def test_requests_out_of_place_get_error_replies(debug, core, tmp_path):
    debug.initialize()
    assert "frobnicate" in debug.client.refusal("frobnicate")
    assert debug.client.refusal("stackTrace", {"threadId": 1})

    debug.run_to(SPIN.at("body"), SPIN, tmp_path / "flag", path=core)
    assert debug.client.refusal("launch", debug.configuration(REPORT))
    assert "threadId" in debug.client.refusal("stackTrace", {"threadId": "main"})
    assert debug.client.refusal("variables", {"variablesReference": 987_654_321})
    null_arguments = {"type": "request", "command": "threads", "arguments": None}
    assert debug.client.result(debug.client.send_message(null_arguments))["threads"]


# Endings


def reach(state, debug, core, flag):
    breakpoints = {"running": [], "python": [SPIN.at("body")], "native": [CORE.at("compute")]}[state]
    debug.launch(SPIN, flag, path=core, breakpoints=breakpoints)
    debug.wait_output("spinning")
    if breakpoints:
        debug.wait_stop()
    return debug.pid


@pytest.mark.parametrize("state", ["running", "python", "native"])
def test_terminate_ends_the_program(debug, core, tmp_path, state):
    pid = reach(state, debug, core, tmp_path / "flag")

    debug.client.request("terminate")

    debug.client.wait_event("terminated")
    assert wait_gone(pid)


@pytest.mark.parametrize("state", ["running", "python", "native"])
def test_disconnect_ends_the_program(debug, core, tmp_path, state):
    pid = reach(state, debug, core, tmp_path / "flag")

    debug.client.request("disconnect", {"terminateDebuggee": True})

    assert wait_gone(pid)


@pytest.mark.parametrize("how", ["closes stdin", "sends SIGTERM"])
def test_nothing_outlives_an_editor_that_leaves(debug, core, tmp_path, how):
    reach("native", debug, core, tmp_path / "flag")

    if how == "sends SIGTERM":
        debug.client.process.terminate()
    else:
        debug.client.hang_up()

    assert debug.client.family.survivors(timeout=10) == []
    debug.client.hang_up()


def test_disconnect_before_configuration_is_done(debug):
    debug.initialize()
    debug.client.send("launch", debug.configuration(REPORT))
    debug.client.wait_event("initialized")

    debug.client.request("disconnect")

    assert debug.output() == ""


def test_restart_from_every_state(debug, core, tmp_path):
    client, breakpoints = debug.client, [SPIN.at("main"), CORE.at("compute")]

    def restart():
        old = debug.pid
        client.request("restart")
        assert debug.wait_stop().where == "spin.py:main"
        assert debug.pid != old
        assert not is_alive(old)

    debug.launch(SPIN, tmp_path / "flag", path=core, breakpoints=breakpoints)
    assert debug.capabilities["supportsRestartRequest"]
    debug.wait_stop()
    restart()

    assert debug.resume().where == "core.cpp:compute"
    restart()

    debug.set_breakpoints(CORE)
    debug.begin("continue")
    debug.wait_output(f"spinning {debug.pid}")
    restart()


# Other ways to reach the server


def connect_when_listening(server, port):
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            return Client.connect(port)
        except ConnectionRefusedError:
            assert time.monotonic() < deadline, "the server never listened"
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(0.05)


@one_backend
def test_serves_on_a_loopback_port(adopt, launch_defaults, core):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    family = Family()
    server = subprocess.Popen([*SERVER, "--port", str(port)], env={**os.environ, **family.environment})
    try:
        debug = Debug(adopt(connect_when_listening(server, port)), launch_defaults)
        debug.run_to(CORE.at("compute"), SIMPLE, path=core)
        assert debug.finish() == 0
        debug.client.request("disconnect")
    finally:
        server.terminate()
        left = family.end(timeout=10)
        server.wait()
    assert left == []


@one_backend
def test_paths_as_uris(debug, core):
    debug.initialize(pathFormat="uri")
    seq = debug.client.send("launch", debug.configuration(SIMPLE, path=core))
    debug.client.wait_event("initialized")
    wanted = {"source": {"path": CORE.path.as_uri()}, "breakpoints": [{"line": CORE.at("compute").line}]}
    debug.client.request("setBreakpoints", wanted)
    debug.configure()
    debug.client.result(seq)

    debug.wait_stop()
    paths = [frame.raw["source"]["path"] for frame in debug.frames() if not frame.subtle]
    assert paths == [CORE.path.as_uri(), SIMPLE.path.as_uri(), SIMPLE.path.as_uri()]


@one_backend
@pytest.mark.timeout(300)
@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_works_installed_on_the_oldest_python(new_debug, core, tmp_path, origin):
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    requirement = f"git+{toolchain.ROOT.as_uri()}"
    if origin == "wheel":
        toolchain.run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, toolchain.ROOT)
        [requirement] = tmp_path.glob("*.whl")
    venv = tmp_path / "venv"
    toolchain.run(toolchain.interpreter("3.10"), "-m", "venv", "--without-pip", venv)
    toolchain.run(*pip, "--python", venv / "bin/python", "install", "--no-compile", requirement)

    debug = new_debug(command=[venv / "bin/dap-proxy"])
    debug.run_to(CORE.at("compute"), SIMPLE, path=core)

    assert debug.places() == ["core.cpp:compute", "simple.py:first", "simple.py:main"]
    assert debug.finish() == 0
