"""Libraries that come and go, are damaged, or are too many."""

import os
import shutil

import pytest

from dap_proxy.binary.elf import Elf
from dap_proxy.process.libraries import Library
from tests.harness import toolchain
from tests.harness.client import SERVER
from tests.harness.ctypes_calls import library
from tests.harness.markers import Source

PLUGIN, PLUGINS = Source("reliability/plugin.cpp"), Source("reliability/plugins.py")
OTHER = Source("reliability/other_plugin.cpp")


@pytest.mark.parametrize("step", ["next", "stepIn"])
def test_a_library_that_takes_anothers_address_in_a_step_is_unharmed(debug, step):
    arguments = ("swap", library(PLUGIN), library(OTHER))
    debug.launch(PLUGINS, *arguments, breakpoints=[PLUGINS.at("swap"), PLUGIN.at("plugin")])
    debug.wait_stop()

    debug.begin(step)

    assert debug.wait_stop().where == "plugins.py:swapped"
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(PLUGINS, *arguments)


def test_a_breakpoint_stops_after_each_reload_and_no_descriptor_leaks(debug):
    debug.run_to(PLUGIN.at("plugin"), PLUGINS, "reload", library(PLUGIN), "12")
    counts = []

    for number in range(1, 12):
        assert debug.resume().where == "plugin.cpp:plugin"
        assert debug.locals()["number"] == str(number)
        counts.append(len(os.listdir(f"/proc/{debug.client.process.pid}/fd")))

    assert max(counts) <= counts[1] + 1, counts
    assert debug.finish() == 0


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("hard", [4096, 200])
def test_more_libraries_than_descriptors(new_debug, tmp_path, hard):
    debug = new_debug(command=[toolchain.tool("prlimit"), f"--nofile=200:{hard}", *SERVER])
    copies = [shutil.copy(library(OTHER), tmp_path / f"copy{number}.so") for number in range(200)]

    debug.launch(PLUGINS, "many", *copies, library(PLUGIN), breakpoints=[PLUGIN.at("plugin")])

    if hard > len(copies):
        assert debug.wait_stop().where == "plugin.cpp:plugin"
        debug.begin("continue")
    assert debug.wait_exit() == 0
    assert debug.output() == "3 200\n"
    assert ("libplugin.so. Too many files are open" in debug.output("console")) == (hard == 200)
    assert "-g" not in debug.output("console").replace(str(tmp_path), "")


@pytest.mark.parametrize("offset", [4, 14, 16, 17, 30, 60])
def test_a_damaged_line_table_does_not_end_the_session(debug, tmp_path, offset):
    path = shutil.copy(library(PLUGIN), tmp_path)
    with open(path, "r+b") as file:
        file.seek(Elf(path).sections[".debug_line"].offset + offset)
        file.write(b"\x00\x00\xff\xff")
    debug.run_to(PLUGINS.at("call"), PLUGINS, "call", path)

    assert debug.step_in().reason == "step"

    assert debug.finish() == 0
    assert debug.output() == "11\ndone\n"


def test_the_gap_between_segments_is_no_part_of_a_library():
    flags = ["-Wl,-z,max-page-size=0x200000,-z,noseparate-code"]
    path = toolchain.library("gap", Source("breakpoints/visits.cpp"), flags=flags) / "libgap.so"
    spread = Library(Elf(str(path)), 1 << 30)

    assert spread.holds(spread.exported("with_handler")) and spread.holds(spread.inner_address)
    assert spread.code[0].stop in spread.span and not spread.holds(spread.code[0].stop)
