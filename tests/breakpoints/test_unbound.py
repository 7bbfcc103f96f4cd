"""Breakpoints in sources that have moved or have odd names, and the reasons for those that do not bind."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from dap_proxy.symbols import projects
from tests.harness import toolchain
from tests.harness.markers import Place, Source
from tests.harness.toolchain import PYTHON, run

GADGET, USE = Source("unbound/gadget.cpp"), Source("unbound/use.py")
gdb_only = pytest.mark.backend("gdb")

SETUP = """from setuptools import Extension, setup
setup(name="gadget", ext_modules=[Extension("gadget", ["src/gadget.cpp"], extra_compile_args={flags})])
"""
CMAKE = f"""cmake_minimum_required(VERSION 3.16)
project(gadget CXX)
add_library(gadget MODULE src/gadget.cpp)
set_target_properties(gadget PROPERTIES PREFIX "")
target_include_directories(gadget PRIVATE {toolchain.python_include()})
"""


def copy(folder: Path, name: str = "src/gadget.cpp") -> Source:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return Source(Path(shutil.copy(GADGET, folder / name)))


def build(folder: Path, *flags: str, compiler: str = "g++", source: str = "src/gadget.cpp") -> Path:
    include = f"-I{toolchain.python_include()}"
    run(toolchain.tool(compiler), "-shared", "-fPIC", include, source, *flags, "-o", "gadget.so", cwd=folder)
    return folder / "gadget.so"


def built_elsewhere(tmp_path: Path, *flags: str, **options: str) -> Path:
    """The folder of a library whose sources are gone from where it was built."""
    copy(tmp_path / "gone")
    (site := tmp_path / "site").mkdir()
    shutil.move(build(tmp_path / "gone", "-g", *flags, **options), site)
    shutil.rmtree(tmp_path / "gone")
    return site


def assert_binds(debug, source: Source, folder: Path, **keys) -> None:
    debug.run_to(source.at("triple"), USE, path=[folder], **keys)
    assert debug.locals()["value"] == "14"
    assert [frame.place.path for frame in debug.frames() if not frame.subtle] == [source.path] * 2 + [
        USE.path
    ]
    assert debug.finish() == 0


def reasons(debug, folder: Path, *targets: Place | str, **keys) -> list[str]:
    """Runs to the end. Each breakpoint's last message, which the console must have told once too."""
    debug.launch(USE, path=[folder], breakpoints=targets, **keys)
    assert debug.wait_exit() == 0
    states = [
        *debug.breakpoints.values(),
        *(event["breakpoint"] for event in debug.client.events("breakpoint")),
    ]
    last = {state["id"]: state for state in states}
    assert debug.output("console").count("never bound") == len(targets)
    return [last[debug.breakpoints[target]["id"]]["message"] for target in targets]


# Sources that are not where the compiler saw them


def test_source_built_in_pips_temporary_folder_binds(debug, tmp_path):
    def install(folder: Path) -> None:
        copy(folder / "gadget")
        (folder / "gadget/setup.py").write_text(SETUP.format(flags=["-g", "-O0"]))
        archive = shutil.make_archive(str(folder / "gadget"), "gztar", folder, "gadget")
        pip = [PYTHON, "-m", "pip", "install", "--no-build-isolation", "--no-index", "--no-cache-dir"]
        run(*pip, "--target", folder / "site", archive)

    folder = toolchain.cached("gadget-pip", [GADGET], [SETUP, PYTHON], install)
    assert_binds(debug, Source(folder / "gadget/src/gadget.cpp"), folder / "site")


@gdb_only
def test_source_behind_a_symlink_binds(debug, tmp_path):
    copy(tmp_path / "real")
    build(tmp_path / "real", "-g")
    (tmp_path / "link").symlink_to("real")
    assert_binds(debug, Source(tmp_path / "link/src/gadget.cpp"), tmp_path / "real")


@pytest.mark.parametrize(
    "prefix",
    [
        ".",
        pytest.param("/usr/src/gadget-1.0", marks=pytest.mark.full),
        pytest.param("", marks=pytest.mark.full),
    ],
)
def test_source_built_with_a_prefix_map_binds(debug, tmp_path, prefix):
    source = copy(tmp_path)
    build(tmp_path, "-g", f"-ffile-prefix-map={tmp_path}={prefix}")
    assert_binds(debug, source, tmp_path)


@pytest.mark.full
def test_source_built_from_a_deleted_build_folder_binds(debug, tmp_path):
    source = copy(tmp_path)
    (tmp_path / "build").mkdir()
    shutil.move(build(tmp_path / "build", "-g", source="../src/gadget.cpp"), tmp_path)
    (tmp_path / "build").rmdir()
    assert_binds(debug, source, tmp_path)


@gdb_only
def test_build_of_a_copy_binds_until_the_text_differs(new_debug, tmp_path):
    built, source = copy(tmp_path / "staging"), copy(tmp_path / "checkout")
    build(tmp_path / "staging", "-g")
    assert_binds(new_debug(), source, tmp_path / "staging")

    source.path.write_text(source.path.read_text().replace("* 3", "* 4"))
    (reason,) = reasons(new_debug(), tmp_path / "staging", source.at("triple"))
    assert f"was built from {built.path}, whose text differs" in reason
    assert json.dumps({str(tmp_path / "staging"): str(tmp_path / "checkout")}) in reason


@gdb_only
def test_ambiguous_source_gives_entries_that_work_when_pasted(new_debug, tmp_path):
    (twin := tmp_path / "gone/twin/gadget.cpp").parent.mkdir(parents=True)
    twin.write_text("namespace other { long triple(long value) { return value; } }\n")
    site = built_elsewhere(tmp_path, "twin/gadget.cpp")
    source = copy(tmp_path, "flat/gadget.cpp")

    (reason,) = reasons(new_debug(), site, source.at("triple"))
    entries = [json.loads(text) for text in re.findall(r'"sourceFileMap": (\{.*?\})', reason)]
    assert entries == [{f"{tmp_path}/gone/{name}": f"{tmp_path}/flat"} for name in ("src", "twin")]
    assert_binds(new_debug(), source, site, sourceFileMap=entries[0])


@gdb_only
def test_namesakes_are_not_taken_for_the_source(debug, tmp_path):
    site = built_elsewhere(tmp_path)
    stranger = tmp_path / "unrelated/src/gadget.cpp"
    stranger.parent.mkdir(parents=True)
    stranger.write_text("int area(int side) {\n" + "    side += 1;\n" * 30 + "    return side;\n}\n")
    copy(tmp_path / "checkout")
    sibling = copy(tmp_path / "checkout", "old/gadget.cpp")
    sibling.path.write_text(sibling.path.read_text().replace("* 3", "* 2"))

    places = [Place(stranger, 6), sibling.at("triple"), "gadget::triple"]
    debug.launch(USE, path=[site], breakpoints=places, cwd=tmp_path / "unrelated")
    stop = debug.wait_stop()
    assert stop.hit == [debug.breakpoints["gadget::triple"]["id"]]
    assert stop.frame.place is None
    assert debug.finish() == 0
    assert debug.output("console").count("never bound") == 2
    assert "which seems to be another file" in debug.output("console")


ODD_NAMES = {
    "all": "a b'c\"d:e\n漢字\udcff",
    "space": "a b",
    "quotes": "a'b\"c",
    "colon": "a:1",
    "newline": "a\nb",
    "backslash": "a\\b,c",
    "chinese": "漢字",
    "latin1": "caf\udce9",
}


@pytest.mark.parametrize(
    "kind", ["all", *(pytest.param(it, marks=pytest.mark.full) for it in list(ODD_NAMES)[1:])]
)
def test_odd_paths_bind(debug, tmp_path, kind):
    folder, name = tmp_path / ODD_NAMES[kind], f"{ODD_NAMES[kind]}.cpp"
    source = copy(folder, name)
    build(folder, "-g", source=name)
    # PYTHONPATH cannot hold a colon.
    (tmp_path / "site").symlink_to(folder)
    assert_binds(debug, source, tmp_path / "site")


# Forms of debug information

FORMS = {
    "split": ("g++", "-gsplit-dwarf"),
    "dwarf4-zlib": ("g++", "-gdwarf-4", "-gz=zlib"),
    "split-dwarf4": ("g++", "-gsplit-dwarf", "-gdwarf-4"),
    "zstd": ("g++", "-Wl,--compress-debug-sections=zstd"),
    "clang-split": ("clang++", "-gsplit-dwarf"),
    "clang-dwarf4": ("clang++", "-gdwarf-4"),
}


@pytest.mark.parametrize(
    "form", [*list(FORMS)[:2], *(pytest.param(it, marks=pytest.mark.full) for it in list(FORMS)[2:])]
)
def test_forms_of_debug_information_bind(debug, tmp_path, form):
    source, (compiler, *flags) = copy(tmp_path), FORMS[form]
    build(tmp_path, "-g", *flags, compiler=compiler)
    assert_binds(debug, source, tmp_path)


@gdb_only
@pytest.mark.full
def test_zdebug_sections_bind(debug, tmp_path):
    source = copy(tmp_path)
    build(tmp_path, "-g", "-gz=zlib-gnu")
    assert_binds(debug, source, tmp_path)


def separate(library: Path) -> None:
    run("objcopy", "--only-keep-debug", library, "gadget.debug", cwd=library.parent)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=gadget.debug", library, cwd=library.parent)


def test_separate_debug_file_binds(debug, tmp_path):
    source = copy(tmp_path)
    separate(build(tmp_path, "-g"))
    assert_binds(debug, source, tmp_path)


@gdb_only
@pytest.mark.full
def test_debug_file_of_another_build_is_refused(debug, tmp_path):
    source = copy(tmp_path)
    separate(build(tmp_path, "-g", "-Wl,--build-id=none"))
    with open(tmp_path / "gadget.debug", "ab") as file:
        file.write(b"\0")
    (reason,) = reasons(debug, tmp_path, source.at("triple"))
    assert "in gadget.debug, which is missing or from another build" in reason


@pytest.mark.full
def test_missing_split_dwarf_file_is_named(debug, tmp_path):
    source = copy(tmp_path)
    build(tmp_path, "-g", "-gsplit-dwarf")
    (split,) = tmp_path.glob("*.dwo")
    split.unlink()
    debug.launch(USE, path=[tmp_path], breakpoints=[source.at("triple")])
    debug.wait_output(split.name, "console")


# Reasons


@gdb_only
def test_reasons_for_a_line_without_code_and_for_what_is_never_loaded(debug, tmp_path):
    source, unused = copy(tmp_path), copy(tmp_path, "src/unused.cpp")
    (tmp_path / "setup.py").write_text(SETUP.format(flags=[]))
    build(tmp_path, "-g")
    places = source.at("after_the_code"), unused.at("triple"), "gadget::tripel", "tripel", Place(USE.path, 99)
    no_code, not_loaded, misspelt, plain, python = reasons(debug, tmp_path, *places)
    assert no_code.startswith("gadget.so has no code for this line")
    assert not_loaded.startswith("No library loaded so far was built from unused.cpp")
    assert misspelt == "No library loaded so far has a function gadget::tripel."
    assert "No native one" in plain
    assert "no code" in python
    assert 'Check that the program imports it. If it does: Add "-g"' in debug.output("console")


@gdb_only
def test_stripped_library_is_named_for_lines_and_functions(debug, tmp_path):
    source = copy(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[build-system]\nbuild-backend = "scikit_build_core.build"\n')
    library = build(tmp_path, "-g", "-s")
    line, function = reasons(debug, tmp_path, source.at("triple"), "gadget::triple")
    assert line.startswith(f"{library}, which holds gadget.cpp, was stripped.")
    assert "gadget.so was stripped" in function
    assert "-Cinstall.strip=false" in line and "-Cinstall.strip=false" in function


@gdb_only
def test_cmake_release_build_gets_a_fix_that_works_and_a_stale_copy_is_named(new_debug, tmp_path):
    source, site = copy(tmp_path / "project"), tmp_path / "site"
    (tmp_path / "project/CMakeLists.txt").write_text(CMAKE)

    def make(folder: Path, option: str) -> None:
        run(toolchain.tool("cmake"), "-S", tmp_path / "project", "-B", folder, option)
        run(toolchain.tool("cmake"), "--build", folder)

    make(folder := tmp_path / "project/build", "-DCMAKE_BUILD_TYPE=Release")
    site.mkdir()
    shutil.copy(folder / "gadget.so", site)
    (reason,) = reasons(new_debug(), site, source.at("triple"))
    assert reason.startswith(f"{site}/gadget.so, which holds gadget.cpp, was built without -g.")

    make(folder, re.search(r"-D\S+=\w+", reason)[0])
    (reason,) = reasons(new_debug(), site, source.at("triple"))
    assert f"loads {site}/gadget.so, which is another copy than the one built at {folder}/gadget.so" in reason

    shutil.copy(folder / "gadget.so", site)
    assert_binds(debug := new_debug(), source, site)
    assert debug.output("console") == ""


@gdb_only
def test_source_newer_than_its_library_binds_with_one_warning(debug, tmp_path):
    source = copy(tmp_path)
    library = build(tmp_path, "-g")
    os.utime(library, (source.path.stat().st_mtime - 60,) * 2)
    debug.launch(USE, path=[tmp_path], breakpoints=[source.at("triple"), "gadget::run"])
    debug.wait_stop()
    warning = f"gadget.cpp is newer than {library}"
    changes = debug.client.events("breakpoint")[-2:]
    assert [warning in event["breakpoint"]["message"] for event in changes] == [True, True]
    assert debug.output("console").count(warning) == 1


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"setup.py": "setup()"}, "extra_compile_args"),
        ({"setup.py": "class CMakeBuild: ...", "CMakeLists.txt": "project(x)"}, "CMAKE_BUILD_TYPE=Debug"),
        ({"pyproject.toml": 'build-backend = "mesonpy"', "meson.build": "project()"}, "-Csetup-args"),
        ({"meson.build": "project()", "src/meson.build": "library()"}, "meson setup"),
        ({"setup.py": "cmake", "CMakeLists.txt": "project(Torch)", "torch/__init__.py": ""}, "DEBUG=1"),
        ({".git": ""}, "Compile with -g"),
    ],
)
def test_the_fix_is_for_the_build_system_in_use(tmp_path, files, advice):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert advice in projects.Project(str(tmp_path / "src/gadget.cpp")).fix


@pytest.mark.frameworks
@pytest.mark.timeout(600)
def test_stripped_function_of_the_tvm_wheel_is_explained(debug):
    function = "tvm::codegen::CodeGenC::PrintType"
    debug.launch(
        Source("frameworks/tvm_placeholder.py"), python=toolchain.frameworks_python(), breakpoints=[function]
    )
    assert debug.wait_exit(timeout=180) == 0
    assert re.search(
        rf"{function} never bound.* libtvm\w*\.so was stripped.*Build TVM", debug.output("console")
    )
