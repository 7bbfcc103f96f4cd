"""The rule for whose code a library, a file or a function is. These tests start no process."""

import pytest

from dap_proxy.arch import cpu
from dap_proxy.errors import UserError
from dap_proxy.symbols import usercode
from dap_proxy.symbols.choices import Choices
from dap_proxy.symbols.languages import is_python_file
from dap_proxy.symbols.setup_commands import debug_folders, parse_skip
from dap_proxy.symbols.sources import Sources
from dap_proxy.symbols.usercode import Kind


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize(
    ("path", "exports", "kind"),
    [
        ("/usr/lib/libc.so.6", [cpu.GLIBC_VERSION], Kind.SYSTEM),
        ("/usr/lib/libutil.so.1", [cpu.GLIBC_VERSION], Kind.SYSTEM),
        ("/home/me/build/libutil.so.1", ["split"], Kind.THIRD_PARTY),
        ("/home/me/build/libffi.so", ["call"], Kind.THIRD_PARTY),
        ("/home/me/build/libstd.so", [], Kind.THIRD_PARTY),
        ("/env/site-packages/cffi.libs/libffi-9c61262e.so.8", ["ffi_call"], Kind.SYSTEM),
        ("/env/site-packages/numpy.libs/libgfortran-040039e1.so.5", [], Kind.SYSTEM),
        ("/usr/lib/libstdc++.so.6", [], Kind.SYSTEM),
        ("/usr/bin/python3.11d", [], Kind.INTERPRETER),
        ("/usr/lib/libpython3.14t.so.1.0", [], Kind.INTERPRETER),
        ("/usr/lib/python3.11/lib-dynload/_json.so", [], Kind.INTERPRETER),
        ("/env/site-packages/tvm_ffi/lib/libtvm_ffi.so", [], Kind.GLUE),
        ("/env/site-packages/torch/lib/libtorch_cpu.so", [], Kind.THIRD_PARTY),
    ],
)
def test_kind_of_a_library(path, exports, kind):
    assert usercode.library_kind(path, exports.__contains__) is kind


@pytest.mark.parametrize(
    ("name", "is_user"),
    [
        ("src/solver.cpp", True),
        ("Python/gadget/gadget.c", True),
        ("Programs/Modules/gadget.c", True),
        ("third_party/our_fork/solver.cpp", True),
        ("eigen/Eigen/src/Core/Matrix.h", True),
        ("third_party/eigen/Eigen/src/Core/Matrix.h", False),
        ("extern/eigen-3.4.0/Eigen/src/Core/Matrix.h", False),
        ("build/_deps/fmt-src/include/fmt/format.h", False),
        ("env/include/pybind11/cast.h", False),
        ("rust/registry/src/index.crates.io-1949cf8c6b5b557f/pyo3-0.22.0/src/lib.rs", False),
    ],
)
def test_whose_a_source_file_is(tmp_path, name, is_user):
    assert Sources({}, []).is_user(write(tmp_path / name)) is is_user


def test_a_file_that_is_not_here_is_not_the_users(tmp_path):
    assert not Sources({}, [str(tmp_path)]).is_user("/gone/src/solver.cpp")


def test_a_crate_that_cargo_has_copied_is_not_the_users(tmp_path):
    write(tmp_path / "crates/itoa/.cargo-checksum.json")
    sources = Sources({}, [])
    assert not sources.is_user(write(tmp_path / "crates/itoa/src/lib.rs"))
    assert sources.is_user(write(tmp_path / "crates/ours/src/lib.rs"))


def test_cpythons_tree_is_the_users_once_it_has_a_breakpoint(tmp_path):
    write(tmp_path / "Include/Python.h")
    lists, parser = write(tmp_path / "Objects/listobject.c"), write(tmp_path / "Parser/pegen.c")
    sources = Sources({}, [])
    assert not sources.is_user(parser)
    assert usercode.native_kind(Kind.THIRD_PARTY, "parse", parser, False) is Kind.INTERPRETER
    sources.learn(lists, lists)
    assert sources.is_user(parser)


def test_the_first_rule_that_matches_decides(tmp_path):
    rules = [
        {"module": "gen", "include": True},
        {"path": "**/gen/keep_*.cpp", "include": True},
        {"path": "**/gen/**", "include": False},
        {"path": "**/third_party/**", "include": True},
    ]
    sources = Sources({}, [], Choices(rules))
    names = ["gen/keep_a.cpp", "gen/deep/b.cpp", "third_party/eigen/Eigen/src/Core/Matrix.h", "general.cpp"]
    assert [sources.is_user(write(tmp_path / name)) for name in names] == [True, False, True, True]


@pytest.mark.parametrize(
    ("function", "file", "has_source", "kind"),
    [
        ("gadget::triple(long)", "/p/gadget.cpp", True, Kind.USER),
        ("std::hash<Gadget>::operator()(Gadget const&) const", "/p/gadget.cpp", True, Kind.USER),
        ("pybind11::detail::type_caster<Point, void>::load(handle, bool)", "/p/a.cpp", True, Kind.GLUE),
        ("tvm::ffi::TypeTraits<tvm::PrimType>::ConvertFallbackValue(DLDataType)", "/p/a.h", True, Kind.GLUE),
        ("<geo::Point as pyo3::conversion::FromPyObject>::extract", "/p/lib.rs", True, Kind.GLUE),
        ("geo::__pyfunction_area", "/p/lib.rs", True, Kind.GLUE),
        ("geo::area::_PYO3_DEF::trampoline", None, False, Kind.GLUE),
        ("__pyx_pw_6series_1total", "/p/series.c", True, Kind.GLUE),
        ("non-virtual thunk to Dog::speak()", "/p/dog.cpp", True, Kind.GLUE),
        ("std::vector<int>::push_back(int&&)", None, False, Kind.GLUE),
        ("at::native::add(at::Tensor const&)", None, False, Kind.THIRD_PARTY),
        ("PyGadget_New", None, False, Kind.THIRD_PARTY),
        ("helper", "/gone/Python/gadget.c", False, Kind.THIRD_PARTY),
    ],
)
def test_kind_of_a_function(function, file, has_source, kind):
    assert usercode.native_kind(Kind.THIRD_PARTY, function, file, has_source) is kind


@pytest.mark.parametrize(
    ("function", "file"), [("PyList_New", None), ("list_sort", "../Objects/listobject.c")]
)
def test_a_host_may_have_the_interpreter_linked_in(function, file):
    assert usercode.native_kind(Kind.THIRD_PARTY, function, file, False, True) is Kind.INTERPRETER


@pytest.mark.parametrize(
    ("command", "is_skipped"),
    [
        ("skip file util/log.cpp", True),
        ("skip file g.cpp", False),
        ("skip -gfi util/*.cpp", True),
        ("skip -gfile /p/*.cpp", False),
        ("skip function util::log", True),
        ("skip util::log", True),
        ("skip -fu log", False),
        ("skip -rfu ^util::", True),
        ("skip -rfunction ^util:: -fi other.cpp", False),
    ],
)
def test_gdbs_skip_commands(command, is_skipped):
    assert Choices([], [parse_skip(command)]).skips("/p/util/log.cpp", "util::log(int)") is is_skipped


@pytest.mark.parametrize("command", ["skip -rfu (", "skip -what x", "skip -fi", "skip -fi 'a"])
def test_a_bad_skip_command_is_refused(command):
    with pytest.raises(UserError, match="-gfile GLOB"):
        parse_skip(command)


def test_other_commands_are_left_to_the_debugger():
    commands = ["skip delete 1", "set print pretty", "set debug-file-directory /a:/b c"]
    assert [parse_skip(each) for each in commands] == [None] * 3
    assert debug_folders(commands) == ["/a", "/b c"]


@pytest.mark.parametrize(
    ("name", "text", "is_python"),
    [
        ("include/tool", "print(1)\n", True),
        ("include/tool.py", "not Python at all", True),
        ("bin/tool", "#!/usr/bin/env python3\nsyntax of a later version\n", True),
        ("shapes.cppm", "", False),
        ("shapes.txx", "", False),
        ("shapes.icc", "", False),
        ("shapes.impl", "int area() { return 1; }\n", False),
        ("Eigen/Dense", '#include "Core"\n', False),
    ],
)
def test_language_of_a_file(tmp_path, name, text, is_python):
    assert is_python_file(write(tmp_path / name, text)) is is_python


def test_a_link_into_the_workspace_is_shown_as_the_workspaces_file(tmp_path):
    source = write(tmp_path / "workspace/lib/area.cc")
    (tmp_path / "sandbox").mkdir()
    (tmp_path / "sandbox/lib").symlink_to(tmp_path / "workspace/lib")
    (tmp_path / "opened").symlink_to(tmp_path / "workspace")
    recorded = f"{tmp_path}/sandbox/lib/area.cc"
    assert Sources({}, [f"{tmp_path}/workspace"]).local(recorded) == source
    assert Sources({}, [f"{tmp_path}/opened"]).local(recorded) == f"{tmp_path}/opened/lib/area.cc"


def test_proc_self_cwd_is_not_the_debuggers_own_folder(tmp_path, monkeypatch):
    source = write(tmp_path / "workspace/lib/area.cc")
    write(tmp_path / "elsewhere/lib/area.cc")
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert Sources({}, [f"{tmp_path}/workspace/app"]).local("/proc/self/cwd/lib/area.cc") == source
