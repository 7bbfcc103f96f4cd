"""What only lldb has: its program's names, its refusals, and the expressions that bypass its compiler."""

import sys
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Debug

pytestmark = pytest.mark.backend("lldb")

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")

# Answers every request as an lldb-dap of some version would that cannot run Python.
STAND_IN = """\
#!{python}
import json, sys
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    request = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    body = json.dumps({{"type": "response", "request_seq": request["seq"], "body": {{"result": {banner!r}}}}})
    print(f"Content-Length: {{len(body)}}\\r\\n\\r\\n{{body}}", end="", flush=True)
"""

LIBRARY_TYPES = """\
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

struct Flags { unsigned low : 3, high : 4; };

extern "C" int show() {
    std::string brief = "hi", lengthy(40, 'x');
    std::vector<double> vector{1, 2.5};
    std::list<int> list{1, 2};
    std::set<int> set{7};
    std::map<std::string, int> map{{"a", 1}};
    std::unordered_map<int, std::string> hashed{{1, "one"}};
    auto unique = std::make_unique<int>(3);
    auto shared = std::make_shared<int>(4);
    std::optional<int> some = 5, none;
    Flags flags{2, 5};
    unsigned one = 1;
    return flags.low + one;  // @ready
}
"""

SPLIT = """\
#include <cstdlib>

__attribute__((noipa)) int sum(int* pair) {
    return pair[0] + pair[1];  // @inner
}

extern "C" int split(int n) {
    int pair[2] = {n, 7};
    if (sum(pair) < 0) abort();
    return pair[0];
}
"""


def executable(path: Path, text: str) -> Path:
    path.write_text(text)
    path.chmod(0o755)
    return path


def stand_in(path: Path, version: str) -> Path:
    return executable(path, STAND_IN.format(python=sys.executable, banner=f"lldb version {version}"))


def run_to_library_types(debug, tmp_path, compiler=toolchain.GCC, flags=()):
    source = Source(tmp_path / "kinds.cpp")
    source.path.write_text(LIBRARY_TYPES)
    library = str(tmp_path / "kinds.so")
    toolchain.run(*compiler.command, *flags, "-shared", source, "-o", library)
    debug.run_to(source.at("ready"), code=f"import ctypes; ctypes.CDLL({library!r}).show()")


def test_the_newest_versioned_name_is_found(new_client, backend, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    stand_in(folder / "lldb-dap-9", "9.0.1")
    newest = stand_in(folder / "lldb-dap-17", "17.0.6")
    debug = Debug(new_client(env={"PATH": str(folder)}), {"python": toolchain.PYTHON})

    assert f"{newest} is lldb 17.0.6" in debug.failed_launch(SIMPLE)


def test_a_missing_lldb_is_refused_with_the_install_command(new_client, backend, tmp_path):
    debug = Debug(new_client(env={"PATH": str(tmp_path)}), {"python": toolchain.PYTHON, "MIMode": backend})

    assert "apt install lldb-19" in debug.failed_launch(SIMPLE)


@pytest.mark.parametrize("version", ["14.0.6", "19.1.7"], ids=["too-old", "without-python"])
def test_an_unfit_lldb_is_refused_with_its_version(debug, tmp_path, version):
    message = debug.failed_launch(SIMPLE, miDebuggerPath=stand_in(tmp_path / "lldb-dap", version))

    assert all(part in message for part in (version, "18 or newer with Python", "apt install lldb-19"))


def test_another_program_is_refused(debug, tmp_path):
    other = executable(tmp_path / "lldb-dap", "#!/bin/sh\necho usage\n")

    assert "is no lldb-dap" in debug.failed_launch(SIMPLE, miDebuggerPath=other)


def test_init_files_are_not_read(new_debug, core, tmp_path):
    (tmp_path / ".lldbinit").write_text(f"script open({str(tmp_path / 'read')!r}, 'w')\n")
    debug = new_debug(env={"HOME": str(tmp_path)})

    debug.run_to(CORE.at("twice"), SIMPLE, path=core, cwd=tmp_path)

    assert not (tmp_path / "read").exists()


def test_mi_commands_are_skipped_and_commands_that_resume_are_refused(debug, core):
    debug.run_to(CORE.at("twice"), SIMPLE, path=core, setupCommands=[{"text": "-enable-pretty-printing"}])

    for command in ("c", "n", "finish", "proc cont", "thread step-in", "kill"):
        request = {"expression": f"-exec {command}", "frameId": debug.frame().id, "context": "repl"}
        assert "editor's buttons" in debug.client.refusal("evaluate", request)
    assert debug.finish() == 0


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [(toolchain.GCC, []), (toolchain.CLANG, []), (toolchain.CLANG, ["-stdlib=libc++"])],
    ids=["gcc", "clang", "libc++"],
)
def test_standard_library_types(debug, tmp_path, compiler, flags):
    run_to_library_types(debug, tmp_path, compiler, flags)
    variables = debug.variables()

    assert (variables["brief"]["value"], variables["lengthy"]["value"]) == ('"hi"', f'"{"x" * 40}"')
    expected = {
        "vector": {"[0]": "1", "[1]": "2.5"},
        "list": {"[0]": "1", "[1]": "2"},
        "set": {"[0]": "7"},
        "map": {'["a"]': "1"},
        "hashed": {"[1]": '"one"'},
        "some": {"[contained value]": "5"},
    }
    assert {name: debug.values(variables[name]) for name in expected} == expected
    assert "no contained value" in variables["none"]["value"]
    assert debug.evaluate("*unique + *shared") == "7"


def test_plain_expressions_agree_with_the_compiler(debug, tmp_path):
    run_to_library_types(debug, tmp_path)
    plain = [
        "-7 / 2",
        "-7 % 2",
        "one - 2",
        "-1 < one",
        "flags.high << 2 | 1",
        "1 / 4.0",
        "(char)353",
        "010 + 0x10",
    ]

    for text in plain:
        # Only lldb's compiler knows the conditional operator.
        assert debug.evaluate(text) == debug.evaluate(f"true ? ({text}) : ({text})"), text


def test_setting_a_bit_field_keeps_its_neighbour(debug, tmp_path):
    run_to_library_types(debug, tmp_path)
    flags = debug.variables()["flags"]
    debug.children(flags)

    debug.client.request(
        "setVariable", {"variablesReference": flags["variablesReference"], "name": "high", "value": "9"}
    )

    assert debug.evaluate("flags") == "{low = 2, high = 9}"


@pytest.mark.beyond_lldb_18
def test_a_function_with_a_cold_part(debug, tmp_path):
    source, library = Source(tmp_path / "split.cpp"), str(tmp_path / "split.so")
    source.path.write_text(SPLIT)
    toolchain.run(*toolchain.GCC_O2.command, "-shared", source, "-o", library)
    assert "split.cold" in toolchain.run("nm", library)
    debug.run_to("split", code=f"import ctypes; ctypes.CDLL({library!r}).split(3)")
    debug.set_breakpoints(source, source.at("inner"))
    debug.resume()

    assert debug.values(debug.variables("split")["pair"]) == {"[0]": "3", "[1]": "7"}
    assert debug.finish() == 0
