"""Breakpoints of every kind, in both languages, set in every state."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Place, Source
from tests.harness.story import Breakpoint

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
LOOP = Source("core/loop.py")
SPIN = Source("core/spin.py")

PYTHON_BODY = LOOP.at("body")
NATIVE_BODY = CORE.at("compute_call")


def all_stops(debug):
    """Each stop of loop.py until its last line, as (language, loop index)."""
    seen = []
    stop = debug.wait_stop()
    while stop.frame.place != LOOP.at("print"):
        native = stop.frame.place.path == CORE.path
        seen.append(
            ("native", int(debug.locals()["n"])) if native else ("python", int(debug.locals()["index"]))
        )
        stop = debug.resume()
    return seen


def test_lines_stop_in_program_order_and_name_their_breakpoint(debug, core):
    places = [SIMPLE.at("first"), CORE.at("twice"), SIMPLE.at("second"), CORE.at("apply_return")]
    debug.launch(SIMPLE, path=core, breakpoints=places)
    ids = [debug.breakpoints[place]["id"] for place in places]

    stops = [debug.wait_stop(), debug.resume(), debug.resume(), debug.resume()]

    assert len(set(ids)) == len(ids)
    assert [stop.frame.place for stop in stops] == places
    assert [stop.hit for stop in stops] == [[one] for one in ids]
    assert {(stop.reason, stop.thread) for stop in stops} == {("breakpoint", debug.pid)}
    assert debug.finish() == 0
    assert debug.output() == "41 42 43\n"


def test_native_breakpoint_waits_for_its_library_and_binds_before_it_runs(debug, core):
    seed = CORE.at("seed")
    debug.run_to(SIMPLE.at("import"), SIMPLE, path=core)
    [pending] = debug.set_breakpoints(CORE, seed)
    debug.set_function_breakpoints("PyInit_core")
    assert not pending["verified"]
    assert pending["message"]

    debug.resume()
    assert debug.stack()[0] == "demo::seed core.cpp:seed"
    assert debug.stack()[-1] == "<module> simple.py:import"
    event = debug.client.wait_event(
        "breakpoint",
        lambda body: body["breakpoint"]["id"] == pending["id"] and body["breakpoint"]["verified"],
    )
    assert (event["reason"], event["breakpoint"]["line"]) == ("changed", seed.line)

    debug.resume()
    assert debug.stack()[0] == "PyInit_core core.cpp:init"
    assert debug.stack()[-1] == "<module> simple.py:import"
    assert debug.finish() == 0


def test_functions_stop_once_a_call_in_either_language(debug, core):
    debug.launch(SIMPLE, path=core, breakpoints=["demo::Doubler::twice", "increment", "no_such_function"])

    stops = [debug.wait_stop(), debug.resume(), debug.resume()]

    names = ["demo::Doubler::twice", "increment", "increment"]
    assert [stop.frame.name for stop in stops] == names
    assert stops[0].where == "core.cpp:twice"
    assert [stop.hit for stop in stops] == [[debug.breakpoints[name]["id"]] for name in names]
    assert {stop.reason for stop in stops} == {"function breakpoint"}
    assert debug.finish() == 0


@pytest.mark.parametrize(
    ("python_condition", "native_condition", "hits", "indices"),
    [
        pytest.param("index in (3, 7)", "n == 3 || n == 7", None, [3, 7], id="condition"),
        pytest.param(None, None, "5", [4], id="fifth"),
        pytest.param(None, None, ">=9", [8, 9], id="from-ninth"),
        pytest.param("index > 3", "n > 3", "%2", [5, 7, 9], id="every-second-that-holds"),
        pytest.param(None, None, ">9", [9], id="after-ninth", marks=pytest.mark.full),
    ],
)
def test_conditions_and_hit_counts(debug, core, python_condition, native_condition, hits, indices):
    python = Breakpoint(PYTHON_BODY, python_condition, hits)
    native = Breakpoint(NATIVE_BODY, native_condition, hits)
    debug.launch(LOOP, path=core, breakpoints=[python, native, LOOP.at("print")])

    assert all_stops(debug) == [(language, index) for index in indices for language in ("python", "native")]


def test_log_messages_print_and_do_not_stop(debug, core):
    python = Breakpoint(PYTHON_BODY, "index > 7", log="python {index} {index * 2}")
    native = Breakpoint(NATIVE_BODY, "n > 7", log="native {n} {n * 2}")
    debug.launch(LOOP, path=core, breakpoints=[python, native])

    assert debug.wait_exit() == 0
    lines = debug.output(None).splitlines()
    assert [line for line in lines if line.startswith("python ")] == ["python 8 16", "python 9 18"]
    assert [line for line in lines if line.startswith("native ")] == ["native 8 16", "native 9 18"]


def test_edits_at_a_stop_hold_from_the_very_next_line(debug, core):
    debug.run_to(SIMPLE.at("first"), SIMPLE, path=core)

    [bound] = debug.set_breakpoints(CORE, CORE.at("compute"))
    assert bound["verified"]
    assert debug.resume().where == "core.cpp:compute"

    debug.set_breakpoints(CORE, CORE.at("compute_call"), CORE.at("apply_call"))
    debug.set_breakpoints(SIMPLE, SIMPLE.at("second"), SIMPLE.at("print"))
    assert debug.resume().where == "core.cpp:compute_call"
    assert debug.resume().where == "simple.py:second"
    assert debug.resume().where == "core.cpp:apply_call"

    debug.set_breakpoints(SIMPLE, SIMPLE.at("increment"))
    assert debug.resume().where == "simple.py:increment"
    assert debug.finish() == 0


def test_removal_at_a_stop_on_the_other_side(debug, core):
    debug.launch(LOOP, path=core, breakpoints=[PYTHON_BODY, NATIVE_BODY])
    debug.wait_stop()

    debug.set_breakpoints(CORE)
    assert debug.resume().where == "loop.py:body"
    debug.set_breakpoints(CORE, NATIVE_BODY)
    assert debug.resume().where == "core.cpp:compute_call"
    debug.set_breakpoints(LOOP)
    assert debug.resume().where == "core.cpp:compute_call"
    debug.set_breakpoints(CORE)

    assert debug.finish() == 0
    assert debug.output() == "100\n"


def test_edits_while_running(debug, core, tmp_path):
    flag = tmp_path / "flag"
    debug.launch(SPIN, flag, path=core)
    debug.wait_output("spinning")

    for source, marker in [(CORE, "twice"), (SPIN, "body")]:
        debug.set_breakpoints(source, source.at(marker))
        stop = debug.wait_stop()
        assert (stop.reason, stop.frame.place) == ("breakpoint", source.at(marker))
        debug.set_breakpoints(source)
        debug.begin("continue")

    debug.set_function_breakpoints("demo::compute")
    assert debug.wait_stop().where == "core.cpp:compute"
    debug.set_function_breakpoints()
    flag.touch()
    assert debug.finish() == 0


def test_breakpoints_that_cannot_bind_leave_the_others_working(debug, core, tmp_path):
    unused = tmp_path / "unused.cpp"
    unused.write_text("int unused() { return 1; }\n")
    hopeless = [Place(unused, 1), Place(CORE.path, 100_000)]
    debug.launch(SIMPLE, path=core, breakpoints=[*hopeless, CORE.at("twice")])

    assert debug.wait_stop().where == "core.cpp:twice"
    assert debug.finish() == 0
    changed = [event["breakpoint"] for event in debug.client.events("breakpoint")]
    verified = {one["id"] for one in [*debug.breakpoints.values(), *changed] if one["verified"]}
    assert verified == {debug.breakpoints[CORE.at("twice")]["id"]}


def test_breakpoint_builtin_stops_in_the_editor(debug, core):
    debug.launch(Source("core/endings.py"), "ask", path=core)

    assert debug.wait_stop().where == "endings.py:breakpoint"
    assert debug.finish() == 0
    assert debug.output() == "asked\n"


@pytest.mark.backend("gdb")
def test_only_needed_libraries_have_their_symbols_loaded(debug, core):
    unneeded = toolchain.extension("values", Source("values/values.cpp"))
    debug.run_to(CORE.at("compute"), code="import core, values\ncore.compute(1)", path=[*core, unneeded])

    listing = debug.evaluate("-exec info sharedlibrary", context="repl") + debug.output("console")

    rows = {row.rpartition("/")[2]: row.split() for row in listing.splitlines()}
    assert "Yes" in rows["core.so"]
    assert "No" in rows["values.so"]
