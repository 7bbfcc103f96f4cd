"""Continue, pause, and the three steps within one language."""

from tests.harness.markers import Source

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
ENDINGS = Source("core/endings.py")
THREADS = Source("core/threads.py")


def test_steps_within_python(debug, core):
    debug.run_to(SIMPLE.at("first"), SIMPLE, path=core)

    stops = [debug.step_over(), debug.step_in(), debug.step_over(), debug.step_out()]

    assert [stop.where for stop in stops[:3]] == [
        "simple.py:second",
        "simple.py:increment",
        "simple.py:increment_return",
    ]
    assert stops[3].where in ("simple.py:second", "simple.py:third")
    assert {(stop.reason, stop.thread) for stop in stops} == {("step", debug.pid)}
    debug.step_over_to(SIMPLE.at("print"), limit=2)
    assert debug.finish() == 0


def test_steps_within_native_code(debug, core):
    debug.run_to(CORE.at("compute"), SIMPLE, path=core)

    stops = [debug.step_over(), debug.step_in(), debug.step_over(), debug.step_out(), debug.step_over()]

    assert [stop.where for stop in stops] == [
        "core.cpp:compute_call",
        "core.cpp:twice",
        "core.cpp:twice_return",
        "core.cpp:compute_call",
        "core.cpp:compute_sum",
    ]
    assert {(stop.reason, stop.thread) for stop in stops} == {("step", debug.pid)}
    assert debug.locals()["doubled"] == "40"
    assert debug.finish() == 0


def test_pause_a_running_program_again_and_again(debug, core, tmp_path):
    flag = tmp_path / "flag"
    debug.launch(Source("core/spin.py"), flag, path=core)
    debug.wait_output("spinning")

    for _ in range(3):
        stop = debug.pause()
        assert (stop.reason, stop.event.get("allThreadsStopped")) == ("pause", True)
        assert debug.stack()[-1] == "<module> spin.py:main"
        assert debug.locals("spin")["flag"] == repr(str(flag))
        debug.begin("continue")

    flag.touch()
    assert debug.wait_exit() == 0


def test_pause_blocked_native_code_with_and_without_the_gil(debug, core, new_gate):
    gate = new_gate()
    debug.launch(Source("core/blocked.py"), gate, path=core)

    for announcement, native, python in [
        ("blocked without the GIL", "core.cpp:block", "blocked.py:without_gil"),
        ("blocked with the GIL", "core.cpp:block_with_gil", "blocked.py:with_gil"),
    ]:
        debug.wait_output(announcement)
        assert debug.pause().reason == "pause"
        assert debug.places()[-3:] == [native, python, "blocked.py:main"]
        assert debug.locals("wait")["label"] == "'waiting'"
        debug.begin("continue")
        gate.release()

    assert debug.wait_exit() == 0
    assert debug.output().endswith("waiting is over\n")


def test_a_native_hit_during_a_python_stop_waits_its_turn(debug, core, new_gate):
    python_gate, native_gate, main_gate = new_gate(), new_gate(), new_gate()
    breakpoints = [THREADS.at("ready"), CORE.at("work_woke")]
    debug.launch(THREADS, python_gate, native_gate, main_gate, path=core, breakpoints=breakpoints)
    debug.wait_output("worker waits")
    main_gate.release()
    assert debug.wait_stop().where == "threads.py:ready"

    native_gate.release()
    python_gate.release()
    assert debug.evaluate("__import__('time').sleep(0.2) or 1 + 1") == "2"
    assert debug.places()[0] == "threads.py:ready"

    stop = debug.resume()
    assert stop.where == "core.cpp:work_woke"
    assert stop.thread != debug.pid
    assert debug.finish() == 0


def test_sigint_becomes_keyboard_interrupt(debug, core):
    debug.launch(ENDINGS, "interrupt", path=core)

    assert debug.wait_exit() == 0
    assert debug.output() == "interrupted\n"


def test_uncaught_python_exception_stops_where_it_was_raised(debug, core):
    debug.launch(ENDINGS, "throw", path=core, exceptions=["uncaught"])

    stop = debug.wait_stop()
    assert (stop.reason, stop.where) == ("exception", "endings.py:raise")
    assert debug.finish() == 1
    assert "ValueError: no good" in debug.output("stderr")
