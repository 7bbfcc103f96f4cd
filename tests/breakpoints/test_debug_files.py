"""Symbols, unwind tables and debug information in the other places and forms that builds leave them in."""

import contextlib
import http.server
import lzma
import threading
from pathlib import Path

import pytest

from dap_proxy.binary import names
from dap_proxy.binary.elf import Elf
from tests.breakpoints.test_unbound import GADGET, USE, assert_binds, build, copy
from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.toolchain import run

RUST = Source("bindings/mangled.rs")


def split(folder: Path) -> tuple[Path, Path]:
    """A stripped library, and its debug file."""
    library, debug_file = build(folder, "-g", "-Wl,--build-id", source=GADGET), folder / "kept.debug"
    run("objcopy", "--only-keep-debug", library, debug_file)
    run("strip", library)
    return library, debug_file


def test_a_library_with_only_debug_frame_is_unwound(debug, tmp_path):
    flags = ["-fno-asynchronous-unwind-tables", "-fno-exceptions", "-fomit-frame-pointer"]
    assert ".debug_frame" in Elf(str(build(tmp_path, "-g", *flags, source=GADGET))).sections

    debug.run_to(GADGET.at("triple"), USE, path=[tmp_path])

    assert [frame.name for frame in debug.frames()] == ["gadget::triple", "gadget::run", "<module>"]
    assert debug.step_out().frame.name == "gadget::run"


def test_names_come_from_the_packed_table_of_a_stripped_library(debug, tmp_path):
    library, debug_file = split(tmp_path)
    run("objcopy", "--strip-debug", "--strip-symbol=PyInit_gadget", debug_file)
    debug_file.write_bytes(lzma.compress(debug_file.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={debug_file}", library)

    debug.launch(USE, path=[tmp_path], breakpoints=["PyInit_gadget", "gadget::triple"])

    assert debug.wait_stop().frame.name == "PyInit_gadget"
    debug.resume()
    assert debug.stack() == ["gadget::triple", "gadget::run", "<module> use.py:run"]


def test_a_debug_file_is_found_in_a_folder_that_a_setup_command_names(debug, tmp_path):
    library, debug_file = split(tmp_path)
    place = tmp_path / "debug `files`" / Elf(str(library)).debug_name
    place.parent.mkdir(parents=True)
    debug_file.rename(place)

    command = f"set debug-file-directory /nowhere:{tmp_path}/debug `files`"
    assert_binds(debug, GADGET, tmp_path, setupCommands=[{"text": command}])


@contextlib.contextmanager
def symbol_server(files: dict[str, bytes]):
    """Gives its address, and the paths that it is asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_debuginfod_is_asked_once_and_only_on_request(new_debug, tmp_path):
    library, debug_file = split(tmp_path)
    path = f"/buildid/{Elf(str(library)).build_id}/debuginfo"
    with symbol_server({path: debug_file.read_bytes()}) as (url, asked):
        env = {"DEBUGINFOD_URLS": url, "XDG_CACHE_HOME": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
        unasked = new_debug(env=env)
        unasked.launch(USE, path=[tmp_path], breakpoints=[GADGET.at("triple")])
        assert (unasked.wait_exit(), asked) == (0, [])

        for _ in range(2):
            assert_binds(new_debug(env=env), GADGET, tmp_path, debuginfod={"enabled": True})
        assert asked.count(path) == 1


@pytest.mark.backend("gdb")
def test_a_wrong_file_from_debuginfod_is_refused(new_debug, tmp_path):
    library, _ = split(tmp_path)
    with symbol_server({f"/buildid/{Elf(str(library)).build_id}/debuginfo": b"<html>"}) as (url, _):
        env = {"DEBUGINFOD_URLS": url, "XDG_CACHE_HOME": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
        debug = new_debug(env=env)
        debug.launch(USE, path=[tmp_path], debuginfod={"enabled": True})
        assert debug.wait_exit() == 0
    assert "Its answer is no debug file" in debug.output("console")
    assert not list(tmp_path.glob("cache/**/*.debug"))


def test_a_symlink_forest_built_in_proc_self_cwd_shows_the_workspace(debug, tmp_path):
    workspace, sandbox = tmp_path / "workspace", tmp_path / "execroot"
    source = copy(workspace)
    sandbox.mkdir()
    (sandbox / "src").symlink_to(workspace / "src")
    build(sandbox, "-g", f"-fdebug-prefix-map={sandbox}=/proc/self/cwd")
    (workspace / "app").mkdir()

    debug.run_to(USE.at("run"), USE, path=[sandbox], cwd=workspace / "app")

    assert debug.step_in().frame.place.path == source.path
    assert debug.step_in().frame.place == source.at("triple")


@pytest.mark.parametrize("mangling", ["v0", "legacy"])
def test_rust_names_without_debug_information(debug, mangling):
    flags = ["-Csymbol-mangling-version=v0"] if mangling == "v0" else []
    command = [toolchain.tool("rustc"), "--edition=2021", "--crate-type=cdylib", *flags, RUST]
    folder = toolchain.cached("libmangled", [RUST], command, lambda folder: run(*command, cwd=folder))

    code = f"import ctypes; ctypes.CDLL({str(folder / 'libmangled.so')!r}).measure()"
    debug.run_to("Square::area", code=code)

    assert debug.stack()[:2] == ["<mangled::Square as mangled::Shape>::area", "measure"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (b"_RNvMCs1_3geoNtB2_5Point4norm", "geo::Point::norm"),
        (b"_RINvCs1_3geo3sumRShTlEKj3_EB2_", "geo::sum<&[u8], (i32,), 3>"),
        (b"_RNCNvCs1_3geo4mains_0B3_", "geo::main::{closure#1}"),
        (b"_RNvCs1_3geou9gre_6ka8i", "geo::größe"),
        (b"_RNvB_", "_RNvB_"),
        (b"_RC", "_RC"),
        (b"_Remove", "_Remove"),
    ],
)
def test_rust_v0_symbols(symbol, name):
    assert names.demangle(symbol) == name
