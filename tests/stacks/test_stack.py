"""One stack in true call order, for every thread, at a stop on either side."""

import os

from tests.harness.markers import PROGRAMS, Source

CORE = Source("core/core.cpp")
NESTED = Source("core/nested.py")
THREADS = Source("core/threads.py")

ROUND_TRIP = ["demo::apply core.cpp:apply_call", "relay nested.py:relay", "descend nested.py:descend"]


def own_frames(debug, thread=None):
    """The stack without the standard libraries of either language."""
    frames = debug.frames(thread)
    return [repr(one) for one in frames if one.place and one.place.path.is_relative_to(PROGRAMS)]


def test_callbacks_interleave_at_a_stop_on_either_side(debug, core):
    debug.launch(NESTED, "2", path=core, breakpoints=[NESTED.at("bottom"), CORE.at("twice")])
    below = ["descend nested.py:bottom", *ROUND_TRIP * 2, "<module> nested.py:main"]

    debug.wait_stop()
    assert debug.stack() == below
    python_ids = {frame.id for frame in debug.frames()}

    debug.resume()
    assert debug.stack() == [
        "demo::Doubler::twice core.cpp:twice",
        "demo::compute core.cpp:compute_call",
        *below,
    ]
    frames = debug.frames()
    assert [one.name for one in frames if one.name.startswith(("Py", "_Py", "pymain"))] == []
    assert len({one.id for one in frames} - python_ids) == len(frames)
    assert [debug.locals(one)["level"] for one in frames if one.name == "descend"] == ["0", "1", "2"]
    assert [debug.locals(one)["level"] for one in frames if one.name == "demo::apply"] == ["0", "1"]


def test_deep_stack_is_whole_and_pages(debug, core):
    debug.run_to(CORE.at("compute"), NESTED, "100", path=core)

    top = ["demo::compute core.cpp:compute", "descend nested.py:bottom"]
    assert debug.stack() == [*top, *ROUND_TRIP * 100, "<module> nested.py:main"]
    whole = list(map(repr, debug.frames()))
    assert list(map(repr, debug.frames(startFrame=1, levels=19))) == whole[1:20]
    assert list(map(repr, debug.frames(startFrame=len(whole) - 2, levels=20))) == whole[-2:]
    assert debug.frames(startFrame=len(whole) + 5, levels=20) == []


def test_generators_properties_and_coroutines_keep_their_order(debug, core):
    debug.run_to(CORE.at("compute"), Source("core/indirect.py"), path=core)

    assert own_frames(debug) == [
        "demo::compute core.cpp:compute",
        "numbers indirect.py:generator",
        "<lambda> indirect.py:property",
        "value indirect.py:property",
        "fetch indirect.py:coroutine",
        "<module> indirect.py:main",
    ]


def test_every_thread_has_its_stack_at_a_stop_on_either_side(debug, core, new_gate):
    python_gate, native_gate, main_gate = new_gate(), new_gate(), new_gate()
    breakpoints = [THREADS.at("ready"), CORE.at("compute")]
    debug.launch(THREADS, python_gate, native_gate, main_gate, path=core, breakpoints=breakpoints)
    debug.wait_output("blocked without the GIL")
    debug.wait_output("worker waits")
    main_gate.release()

    debug.wait_stop()
    python_worker = int(debug.locals()["thread_id"])
    for top in ([], ["demo::compute core.cpp:compute"]):
        if top:
            debug.resume()
        threads = debug.threads()
        assert len(threads) == 3, threads
        [native_worker] = set(threads) - {debug.pid, python_worker}
        assert os.path.exists(f"/proc/{debug.pid}/task/{native_worker}")
        assert "python-worker" in threads[python_worker]
        assert "native-worker" in threads[native_worker]
        assert own_frames(debug) == [*top, "main threads.py:ready", "<module> threads.py:main"]
        assert own_frames(debug, python_worker)[1:] == ["demo::block core.cpp:block", "wait threads.py:wait"]
        assert own_frames(debug, native_worker)[1:] == ["demo::work core.cpp:work_wait"]

    python_gate.release()
    native_gate.release()
    assert debug.finish() == 0


def test_callback_on_a_thread_that_native_code_made(debug, core):
    program = Source("core/foreign_thread.py")
    stop = debug.run_to(program.at("callback"), program, path=core)

    assert stop.thread != debug.pid
    assert own_frames(debug) == ["callback foreign_thread.py:callback", "demo::call_back core.cpp:call_back"]
    assert debug.finish() == 0


def test_crash_shows_both_languages(debug, core):
    debug.launch(Source("core/endings.py"), "crash", path=core)

    assert debug.wait_stop().reason == "exception"
    assert debug.stack() == [
        "demo::crash core.cpp:crash",
        "crash endings.py:crash",
        "<module> endings.py:main",
    ]
    assert debug.locals("crash")["label"] == "'about to crash'"
    assert debug.finish() == 128 + 11
