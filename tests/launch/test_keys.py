"""What the keys of a configuration mean, where no process is needed to tell."""

import os

import pytest

from dap_proxy.errors import UserError
from dap_proxy.session.config import Config


def launch(**keys):
    return Config("launch", keys)


def make_venv(folder):
    (python := folder / "bin/python").parent.mkdir(parents=True)
    python.touch(0o755)
    return str(python)


def test_the_workspaces_environment_comes_before_python3(tmp_path):
    def found(**keys):
        return launch(cwd=str(tmp_path), **keys).interpreter({"PATH": "/usr/bin"})

    workspace = {"workspaceFolder": str(tmp_path)}
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to("/gone")
    assert found(**workspace) == ["/usr/bin/python3"]
    conda = make_venv(tmp_path / ".conda")
    assert found(**workspace) == [conda]
    venv = make_venv(tmp_path / "venv")
    assert found(**workspace) == found(**workspace, python="") == [venv]
    assert found(**workspace, pythonPath=conda) == [conda]
    assert found() == ["/usr/bin/python3"]


def test_search_paths_are_joined_and_other_variables_overridden(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("PYTHONPATH", "/inherited")
    (file := tmp_path / ".env").write_text("PYTHONPATH=/file\nA=file\nB=file\nC=file\n")
    cppdbg = [{"name": "B", "value": "cppdbg"}, {"name": "C", "value": "cppdbg"}]
    env = {"C": 3, "PYTHONPATH": "/key", "PATH": "/key:/bin"}

    assert launch(envFile=str(file), environment=cppdbg, env=env).environment_changes() == {
        "A": "file",
        "B": "cppdbg",
        "C": "3",
        "PYTHONPATH": "/key:/file:/inherited",
        "PATH": "/key:/bin:/usr/bin",
    }
    for value in (None, ""):
        assert (
            launch(envFile=str(file), env={"PYTHONPATH": value}).environment_changes()["PYTHONPATH"] == value
        )


def test_an_env_file_that_is_missing_or_damaged_gets_a_remark(tmp_path):
    file = tmp_path / ".env"
    config = launch(envFile=str(file))
    assert config.environment_changes() == {}
    assert config.warnings == [f'"envFile" is {file}, which does not exist. The program starts without it.\n']

    file.write_bytes("\ufeffA=é\r\n\r\nset B=2\r\nexport C='x y' # Why\r\n".encode())
    config = launch(envFile=str(file))
    assert config.environment_changes() == {"A": "é", "C": "x y"}
    assert config.warnings == [f"Line 3 of {file} is not of the form NAME=value, and is left out.\n"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_an_env_file_in_another_encoding_is_refused(tmp_path, encoding):
    (file := tmp_path / ".env").write_text("A=é\n" if encoding == "cp1252" else "A=e\n", encoding)

    with pytest.raises(UserError, match="Save it as UTF-8"):
        launch(envFile=str(file)).environment_changes()


@pytest.mark.parametrize(
    ("given", "key", "value"),
    [
        ({"stopAtEntry": True}, "stopOnEntry", True),
        ({"stopOnEntry": False, "stopAtEntry": True}, "stopOnEntry", False),
        ({"debugOptions": ["StopOnEntry"]}, "stopOnEntry", True),
        ({"debugOptions": ["RedirectOutput", "DebugStdLib"]}, "justMyCode", False),
        ({"debugStdLib": True}, "justMyCode", False),
        ({"debugStdLib": True, "justMyCode": True}, "justMyCode", True),
        ({"externalConsole": True}, "console", "externalTerminal"),
        ({"externalConsole": False, "console": ""}, "console", "internalConsole"),
        ({"host": "localhost", "port": 5678}, "connect", {"host": "localhost", "port": 5678}),
        ({"port": 5678, "processId": 7}, "connect", None),
    ],
)
def test_other_spellings(given, key, value):
    config = launch(**given)

    assert (config[key], config.warnings) == (value, [])


@pytest.mark.parametrize(
    ("given", "remark"),
    [
        (
            {"stopOnEntri": True},
            'The key "stopOnEntri" is unknown and has no effect. Did you mean "stopOnEntry"?',
        ),
        (
            {"justmycode": True},
            'The key "justmycode" is unknown and has no effect. Did you mean "justMyCode"?',
        ),
        ({"colour": True}, 'The key "colour" is unknown and has no effect.'),
        (
            {"autoStartBrowser": True},
            '"autoStartBrowser" has no effect. In VS Code, use "serverReadyAction".',
        ),
    ],
)
def test_a_key_without_effect_is_named(given, remark):
    assert launch(**given).warnings == [remark + "\n"]


@pytest.mark.parametrize(
    ("text", "count"),
    [("$HOME", 1), ("-v *.txt", 1), ("'a b' > out", 1), ("-k 'a*' \\$1", 0), ("--size 3", 0)],
)
def test_shell_syntax_in_the_arguments_gets_a_remark(text, count):
    assert len(launch(args=text).warnings) == count


def test_a_rule_for_a_folder_is_for_its_contents(tmp_path):
    rules = [{"path": path, "include": False} for path in (str(tmp_path), "**/a.py")]

    assert [rule["path"] for rule in launch(rules=rules)["rules"]] == [f"{tmp_path}/**", "**/a.py"]


def test_values_that_ask_for_what_happens_anyway_pass_quietly():
    quiet = {"django": True, "gevent": True, "redirectOutput": True, "autoReload": {"enable": False}}

    assert launch(**quiet).warnings == []
    [remark] = Config("attach", quiet).warnings
    assert '"redirectOutput" has no effect on an attach' in remark


@pytest.mark.parametrize(
    ("address", "remedy"),
    [({"host": "example.invalid", "port": 1}, "use localhost"), ({"port": 65536}, "at most")],
)
def test_an_address_must_be_one_of_this_machine(address, remedy):
    with pytest.raises(UserError, match=remedy):
        Config("attach", {"listen": address}).address("listen")


def test_a_dot_as_remote_root_of_a_launch(tmp_path):
    def ours(local_root, cwd):
        mappings = [{"localRoot": str(local_root), "remoteRoot": "."}]
        return launch(pathMappings=mappings, cwd=str(cwd)).path_mappings()[0][1]

    (tmp_path / "below").mkdir()
    assert ours("/elsewhere", tmp_path) == str(tmp_path)
    assert ours(tmp_path, tmp_path / "below") == str(tmp_path)
    assert ours("/elsewhere", "/elsewhere") == os.getcwd()
