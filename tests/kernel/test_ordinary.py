"""With debugging off, it is an ordinary kernel."""

import json
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import jupyter_kernel_test
import pytest
from jupyter_client.session import Session
from jupyter_kernel_test.msgspec_v5 import validate_message

from tests.harness import toolchain
from tests.harness.client import TIMEOUT
from tests.harness.processes import Family, wait_gone
from tests.kernel.notebook import NAME, environment, kernel_command

WIDGET = "import ipywidgets\nslider = ipywidgets.IntSlider(3)\nslider"


def test_output_input_widgets_interrupt_and_restart(notebook):
    outcome = notebook.run("import os, sys\nprint('one', flush=True)\nos.system('echo two')\n6 * 7")
    assert (outcome.value, outcome.reply["execution_count"]) == ("42", 1)
    assert notebook.wait(lambda it: "two" in it["content"].get("text", "")) and "one" in outcome.printed
    shown = notebook.run("from IPython.display import HTML\ndisplay(HTML('<b>x</b>'))").of("display_data")
    assert shown[0]["data"]["text/html"] == "<b>x</b>"
    assert "ZeroDivisionError" in notebook.run("1 / 0").traceback.splitlines()[-1]

    key = notebook.begin("input('Name? ').upper()")
    assert notebook.wait(lambda it: it["channel"] == "stdin")["content"]["prompt"] == "Name? "
    notebook.client.input("ada")
    assert notebook.finish(key).value == "'ADA'"

    [view] = notebook.run(WIDGET).of("execute_result")
    model = view["data"]["application/vnd.jupyter.widget-view+json"]["model_id"]
    change = {"comm_id": model, "data": {"method": "update", "state": {"value": 8}}}
    notebook.client.shell_channel.send(notebook.client.session.msg("comm_msg", change))
    assert notebook.run("slider.value").value == "8"

    key = notebook.begin("import time\nprint('asleep')\nwhile True: time.sleep(0.01)")
    notebook.output(key, "asleep")
    notebook.manager.interrupt_kernel()
    assert notebook.finish(key).reply["ename"] == "KeyboardInterrupt"

    # Nothing of ours is in the history, the namespace or the environment, and the connection is Jupyter's.
    assert (
        notebook.run("[it for it in (*In, *globals(), *os.environ) if 'dap_' + 'proxy' in it.lower()]").value
        == "[]"
    )
    path = notebook.run("import ipykernel\nipykernel.get_connection_file()").value
    assert path == repr(notebook.manager.connection_file)
    assert {it["parent_header"].get("session") for it in notebook.messages} <= {
        notebook.client.session.session,
        None,
    }

    first = int(notebook.run("import atexit\natexit.register(os.mkdir, 'left')\nos.getpid()").value)
    notebook.manager.restart_kernel()
    notebook.await_kernel()
    assert wait_gone(first) and (notebook.folder / "left").exists()
    assert notebook.run("slider").reply["ename"] == "NameError"


@pytest.mark.backend("gdb")
def test_messages_are_checked_and_a_kill_leaves_nothing(notebook):
    session, client = notebook.client.session, notebook.client
    request = {"type": "request", "seq": 1, "command": "initialize"}
    forger = Session(key=b"another key")
    forger.send(client.control_channel.socket, "debug_request", request)
    Session(key=b"").send(client.control_channel.socket, "debug_request", request)
    forger.send(client.shell_channel.socket, "execute_request", {"code": "forged = 1"})
    for frames in ([b""], [b"<IDS|MSG>"], [b"<IDS|MSG>", session.sign([b"[]"] * 4), *[b"[]"] * 4]):
        client.control_channel.socket.send_multipart(frames)
    assert not notebook.ask("debugInfo")["isStarted"]
    assert notebook.run("forged").reply["ename"] == "NameError"

    # A message that is sent again is not carried out again.
    notebook.run("runs = 0")
    frames = session.serialize(session.msg("execute_request", {"code": "runs += 1", "silent": True}))
    for _ in range(2):
        client.shell_channel.socket.send_multipart(frames)
    assert notebook.run("runs").value == "1"

    for command, arguments, complaint in [
        ("dumpCell", {"code": "1"}, "Send initialize first"),
        ("initialize", {}, None),
        ("dumpCell", {"code": 1}, '"code" must be a string'),
        ("setBreakpoints", {"source": {"path": "/x.py"}, "breakpoints": [{}]}, 'line" is missing'),
        ("source", {"source": {"path": str(notebook.folder)}}, "cannot be read"),
        ("next", {"threadId": 1}, "not stopped"),
        ("launch", {"program": "x.py"}, "takes no launch"),
        ("nonsense", {}, "does not know"),
    ]:
        reply = notebook.attempt(command, **arguments)
        assert complaint in reply["message"] if complaint else reply["success"]

    # The inner sockets and the file with their key have no names any more.
    assert list((notebook.folder / "tmp").iterdir()) == []
    notebook.run("import subprocess\nchild = subprocess.Popen(['sleep', '1000'])")
    notebook.manager.shutdown_kernel(now=True)


@pytest.mark.full
def test_the_kernel_ends_with_its_server(installed, tmp_path):
    family = Family()
    server = (
        "import jupyter_client, os; k, c = jupyter_client.manager.start_new_kernel(kernel_name='python-cpp')"
    )
    env = environment(tmp_path, installed(), [], family)
    subprocess.run([sys.executable, "-c", f"{server}; os._exit(0)"], env=env, check=True)
    assert family.end(20) == []


@pytest.mark.full
@pytest.mark.parametrize("settings", [{"transport": "ipc"}, {"transport_encryption": "required"}], ids=str)
def test_other_transports(new_notebook, settings, tmp_path):
    notebook = new_notebook(**settings, **({"ip": str(tmp_path / "k")} if "transport" in settings else {}))
    assert notebook.run("6 * 7").value == "42"


@pytest.mark.full
def test_signals_as_other_front_ends_send_them(notebook):
    key = notebook.begin("import time\nprint('asleep')\nwhile True: time.sleep(0.01)")
    notebook.output(key, "asleep")
    notebook.manager.signal_kernel(signal.SIGINT)
    assert notebook.finish(key).reply["ename"] == "KeyboardInterrupt"
    notebook.manager.signal_kernel(signal.SIGTERM)
    assert notebook.family.survivors(20) == []


class _Samples:
    kernel_name = NAME
    language_name, file_extension = "python", ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oops', file=sys.stderr)"
    completion_samples = ({"text": "zi", "matches": {"zip"}},)
    complete_code_samples = ("1", "def f(x):\n  return x\n\n")
    incomplete_code_samples = ("print('''open", "def f(x):\n  x")
    invalid_code_samples = ("import = 7q",)
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('oops')"
    code_execute_result = (
        {"code": "1+2+3", "result": "6"},
        {"code": "[n*n for n in (1, 2)]", "result": "[1, 4]"},
    )
    code_display_data = (
        {"code": "from IPython.display import HTML; display(HTML('x'))", "mime": "text/html"},
    )
    code_history_pattern = "1?2*"
    # IPython numbers the current session 0 in a range, which the suite does not accept of any kernel.
    supported_history_operations = ("tail", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"

    # The suite takes 0.1 s of silence for the end of the messages, which fails on a busy machine.

    def setUp(self):
        for channel in (self.kc.shell_channel, self.kc.iopub_channel):
            channel.get_msg = lambda timeout, it=channel: type(it).get_msg(it, TIMEOUT)

    def flush_channels(self):
        key = self.kc.kernel_info()
        for channel, last in ((self.kc.shell_channel, None), (self.kc.iopub_channel, "idle")):
            seen = None
            while seen != (key, last):
                validate_message(message := channel.get_msg(TIMEOUT))
                seen = message["parent_header"].get("msg_id"), message["content"].get("execution_state")


def test_jupyter_kernel_test(installed, tmp_path, monkeypatch):
    family = Family()
    for name, value in environment(tmp_path, installed(), [], family).items():
        monkeypatch.setenv(name, value)
    case = type("Kernel", (_Samples, jupyter_kernel_test.KernelTests), {})
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
    assert (result.failures, result.errors) == ([], [])
    assert [reason for _, reason in result.skipped] == ["History range not supported"]
    assert result.testsRun >= 12 and family.end(10) == []


# Installing


def test_install_and_remove(tmp_path):
    env = {"JUPYTER_DATA_DIR": str(tmp_path)}
    assert kernel_command("install", "--python", sys.executable, env=env).returncode == 0
    spec = json.loads((tmp_path / "kernels" / NAME / "kernel.json").read_text())
    assert (spec["display_name"], spec["argv"][0]) == ("Python+C++", sys.executable)
    assert spec["metadata"]["debugger"] and spec["metadata"]["dap-proxy"] == {"version": 1}

    def complaint(connection: object, old: str = "", new: str = "") -> str:
        (file := tmp_path / "a b.json").write_text(json.dumps(connection))
        # This is how VS Code names the file.
        command = [*(word.replace(old, new) for word in spec["argv"][:-2]), f'--f="{file}"']
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stderr

    assert "Run `dap-proxy kernel install`" in complaint({}, "--spec-version=1", "--spec-version=2")
    assert "is no connection file" in complaint([1])
    assert kernel_command("remove", env=env).returncode == 0
    assert list((tmp_path / "kernels").iterdir()) == []

    (other := tmp_path / "kernels" / "python3").mkdir()
    (other / "kernel.json").write_text("{}")
    assert "is another kernel" in kernel_command("remove", "--name", "python3", env=env).stderr
    assert other.exists()


@pytest.mark.backend("gdb")
def test_a_missing_ipykernel(new_notebook, installed, tmp_path):
    toolchain.run(toolchain.interpreter("3.13"), "-m", "venv", "--without-pip", tmp_path / "bare")
    bare = tmp_path / "bare/bin/python"
    done = kernel_command("install", "--prefix", tmp_path, "--python", bare)
    assert done.returncode == 1 and f"Install it: {bare} -m pip install ipykernel" in done.stderr

    # It may also go missing later. Each cell then says so.
    spec = Path("share/jupyter/kernels", NAME, "kernel.json")
    (tmp_path / spec).parent.mkdir(parents=True)
    text = (installed() / spec).read_text()
    (tmp_path / spec).write_text(text.replace(f"--python={toolchain.PYTHON}", f"--python={bare}"))
    assert f"{bare} -m pip install ipykernel" in new_notebook(prefix=tmp_path).run("1").traceback


@pytest.mark.full
def test_a_missing_debugger(new_notebook, installed):
    notebook = new_notebook(prefix=installed("--debugger-path=/nowhere/gdb"))
    assert "--debugger-path" in notebook.run("1").traceback


def test_the_plain_server_imports_nothing_of_jupyter():
    code = "import sys, dap_proxy.cli.main, dap_proxy.cli.serve, dap_proxy.cli.run; print(*sys.modules)"
    modules = toolchain.run(sys.executable, "-c", code).split()
    assert not {"zmq", "jupyter_client", "dap_proxy.cli.kernel"} & set(modules)


@pytest.mark.full
def test_workers_pdb_and_long_messages(notebook):
    pool = (
        "import multiprocessing\nwith multiprocessing.Pool(2) as pool: found = pool.map(abs, [-1, -2])\nfound"
    )
    assert notebook.run(pool).value == "[1, 2]"
    key = notebook.begin("import pdb\ndef f():\n    pdb.set_trace()\n    return 3\nf()")
    assert "db>" in notebook.wait(lambda it: it["channel"] == "stdin")["content"]["prompt"]
    notebook.client.input("continue")
    assert notebook.finish(key).value == "3"
    assert notebook.run(f"print({'é' * 100_000!r})").printed == "é" * 100_000 + "\n"
    failing = (
        "import threading\nthread = threading.Thread(target=lambda: 1 / 0)\nthread.start()\nthread.join()"
    )
    notebook.output(notebook.begin(failing), "ZeroDivisionError")
