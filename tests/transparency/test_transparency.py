"""The program sees what it would see under plain `python`."""

import ast
import os
import signal
import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

OBSERVER = Source("processes/observer.py")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("ending", "options", "customized"),
    [
        ("exit", [], False),
        full("raise", [], True),
        full("interrupt", ["-I"], False),
        full("terminate", ["-S"], False),
    ],
)
def test_program_cannot_tell(new_debug, monkeypatch, tmp_path, ending, options, customized):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    debug = new_debug()
    (tmp_path / "sitecustomize.py").write_text("import os\nos.environ['CUSTOMIZED'] = 'yes'\n")
    env = {"PYTHONPATH": f"{tmp_path}:/nowhere"} if customized else {}
    plain = subprocess.run(
        [toolchain.PYTHON, *options, OBSERVER, ending, "two words"],
        env={**os.environ, **debug.client.family.environment, **env},
        capture_output=True,
        text=True,
        # A shell has its background jobs ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    debug.launch(
        OBSERVER, ending, "two words", env=env, pythonArgs=options, breakpoints=[OBSERVER.at("never")]
    )

    assert debug.wait_exit() == (plain.returncode if plain.returncode > 0 else 128 - plain.returncode)
    seen, expected = ast.literal_eval(debug.output()), ast.literal_eval(plain.stdout)
    assert expected["caught"] == [10, "KeyboardInterrupt"]
    assert ("CUSTOMIZED" in expected["environ"]) == customized
    for facts in (seen, expected):
        facts["environ"].pop("PYTEST_CURRENT_TEST")
    assert seen == expected
    assert debug.output("stderr") == plain.stderr


@pytest.mark.parametrize("way", ["script", full("module"), full("PYTHONPATH")])
def test_own_modules_with_standard_names(debug, tmp_path, way):
    names = ["queue", "json", "code", "socket", "random", "inspect"]
    for name in names:
        (tmp_path / f"{name}.py").write_text(f"print('own {name}')\nOWN = True\n")
    script = tmp_path / "main.py"
    script.write_text(f"import {', '.join(names)}\nprint(json.OWN, queue.OWN)  # @print\n")
    keys = {
        "script": {"program": script},
        "module": {"module": "main", "cwd": tmp_path},
        "PYTHONPATH": {"program": script, "path": [tmp_path]},
    }
    debug.run_to(Source(script).at("print"), **keys[way])

    assert debug.evaluate("code.OWN and json.OWN") == "True"
    assert debug.finish() == 0
    assert debug.output() == "".join(f"own {name}\n" for name in names) + "True True\n"
