"""Breakpoints, steps and stacks in a function that torch.compile has taken over."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Place, Source

pytestmark = pytest.mark.frameworks

COMPILED = Source("frameworks/compiled.py")
CACHE = toolchain.BUILD / "cache/inductor"
ENV = {
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE),
    # Its precompiled headers go there, and the arm64 guest's compiler sees only the cache.
    "TMPDIR": str(CACHE.parent),
    "TORCHINDUCTOR_DEBUG_SYMBOL": "1",
    # Compiling in the program's own process starts no workers to debug.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


def test_a_breakpoint_on_a_line_that_was_compiled_away_says_so(debug):
    places = [COMPILED.at(marker) for marker in ("traced", "inner", "break")]
    debug.launch(COMPILED, "eager", python=toolchain.frameworks_python(), breakpoints=places)

    assert debug.wait_stop().where == "compiled.py:break"
    debug.set_breakpoints(COMPILED, *places, COMPILED.at("again"))
    while debug.resume().where != "compiled.py:again":
        assert debug.stop.where == "compiled.py:break"

    states = {event["breakpoint"]["id"]: event["breakpoint"] for event in debug.client.events("breakpoint")}
    traced, inner, kept = (states[debug.breakpoints[place]["id"]] for place in places)
    assert (traced["verified"], inner["verified"], kept["verified"]) == (False, False, True)
    assert "torch.compile has compiled this line" in inner["message"]


def test_step_into_goes_from_inductors_wrapper_to_the_kernel_and_shows_the_models_line(debug):
    python = toolchain.frameworks_python()
    toolchain.run(python, COMPILED, "inductor", env=ENV)
    wrapper = next(file for file in CACHE.glob("*/*.py") if "cpp_fused_sin_0(" in file.read_text())
    line = next(
        at for at, text in enumerate(wrapper.read_text().split("\n"), 1) if "cpp_fused_sin_0(" in text
    )
    debug.run_to(Place(wrapper, line), COMPILED, "inductor", python=python, env=ENV, subProcess=False)

    assert debug.step_in().frame.name == "kernel"
    assert debug.stack()[1:3] == [f"call {wrapper.name}:{line}", "[compiled from] model compiled.py:traced"]


@pytest.mark.timeout(600)
def test_a_crash_in_a_kernel_shows_the_models_line(debug):
    program = Source("frameworks/compiled_crash.py")
    debug.launch(program, python=toolchain.frameworks_python(), env=ENV, subProcess=False)

    assert debug.wait_stop(timeout=500).event["text"] == "SIGSEGV"

    assert "kernel" in [frame.name for frame in debug.frames() if frame.place]
    assert "[compiled from] model compiled_crash.py:model" in debug.stack()
    assert debug.places()[-1] == "compiled_crash.py:call"
