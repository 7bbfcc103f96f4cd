"""Exception filters of both languages, and the C++ origin of a Python exception."""

import pytest

from tests.harness import toolchain
from tests.harness.client import TIMEOUT
from tests.harness.markers import Source
from tests.harness.trouble import exception_info, focus

ERRORS = Source("trouble/errors.cpp")
RAISING = Source("trouble/raising.py")


def launch(debug, case, *filters, python=toolchain.PYTHON, flags=(), **keys):
    built = toolchain.pybind11_extension("errors", ERRORS, python=python, flags=flags)
    debug.launch(RAISING, case, path=[built], python=python, exceptions=filters, **keys)
    return debug.wait_stop(TIMEOUT + 20 * case.startswith("storm"))


def origin(debug):
    """The user's line that threw, from the frames below the live ones."""
    thrown = (frame for frame in debug.frames() if frame.name.startswith("[C++ throw]") and not frame.subtle)
    return next((frame.where for frame in thrown), None)


def test_cpp_throw_stops_for_the_users_exceptions_only(debug):
    launch(debug, "throws", "cpp_throw")

    info = exception_info(debug)
    assert (info["exceptionId"], info["description"]) == ("shop::SoldOut", "only 2 left")
    assert focus(debug).where == "errors.cpp:buy"
    assert debug.places() == ["errors.cpp:buy", "raising.py:attempt", "raising.py:buy", "raising.py:main"]
    assert debug.locals(focus(debug))["count"] == "3"

    debug.resume()
    assert exception_info(debug)["exceptionId"] == "std::out_of_range"
    assert "(which is 5)" in exception_info(debug)["description"]
    assert focus(debug).where == "errors.cpp:pick"

    options = [{"filterId": "cpp_throw", "condition": "bad_alloc, std::logic_error"}]
    debug.client.request("setExceptionBreakpoints", {"filters": [], "filterOptions": options})
    debug.resume()
    assert "(which is 6)" in exception_info(debug)["description"]
    assert debug.finish() == 0


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(each, marks=pytest.mark.full) for each in toolchain.VERSIONS)]
)
def test_origin_is_the_throw_that_became_the_exception(debug, version):
    launch(debug, "origins", "raised", python=toolchain.interpreter(version) if version else toolchain.PYTHON)

    def seen():
        assert debug.stop.where == "raising.py:attempt"
        return exception_info(debug)["details"]["message"], origin(debug)

    assert seen() == ("only 2 left", "errors.cpp:buy")
    assert "Thrown in C++ as shop::SoldOut, in shop::buy at " in exception_info(debug)["description"]
    # The same line, type and text, between throws that were swallowed.
    assert debug.resume() and seen() == ("only 2 left", None)
    assert exception_info(debug)["description"] == "only 2 left"
    # A destructor throws and catches another one on the way out.
    assert debug.resume() and seen() == ("only 2 left", "errors.cpp:buy")
    assert debug.resume() and seen() == ("wrapped", "errors.cpp:wrap")
    assert debug.resume() and seen() == ("only 2 left", "errors.cpp:buy")
    assert debug.finish() == 0


@pytest.mark.parametrize(
    "flags",
    [
        (),
        pytest.param(
            ("-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL"), marks=pytest.mark.full
        ),
    ],
    ids=["shared", "static"],
)
def test_uncaught_exception_keeps_its_frames_and_origin(debug, flags):
    stop = launch(debug, "uncaught", "uncaught", flags=flags)

    info = exception_info(debug)
    assert (stop.where, info["exceptionId"], info["breakMode"]) == (
        "raising.py:uncaught",
        "IndexError",
        "unhandled",
    )
    assert info["details"]["innerException"][0]["typeName"] == "std::out_of_range"
    assert origin(debug) == "errors.cpp:pick"
    assert debug.locals("uncaught")["index"] == "5"
    assert "only 2 left" in debug.client.refusal(
        "evaluate", {"expression": "errors.buy(3)", "frameId": debug.frame().id, "context": "repl"}
    )
    assert debug.finish() == 1
    assert "IndexError" in debug.output("stderr")


@pytest.mark.full
def test_user_unhandled_stops_where_an_exception_leaves_the_users_code(debug):
    stop = launch(debug, "unhandled", "userUnhandled")

    info = exception_info(debug)
    assert (stop.where, info["exceptionId"], info["breakMode"]) == (
        "raising.py:fail",
        "KeyError",
        "userUnhandled",
    )
    assert "attempt" not in [frame.name for frame in debug.frames()]
    assert debug.finish() == 0


def test_recording_rests_in_a_storm_and_reads_no_symbols(debug):
    launch(debug, "storm", "uncaught")

    # A stop for each of these throws and catches would take minutes.
    assert float(debug.output()) < 20
    assert debug.output("console").count("recording where they are thrown rests") == 1
    assert origin(debug) is None
    modules = debug.client.request("modules", {})["modules"]
    assert not [each["name"] for each in modules if each["symbolStatus"] == "Debug information loaded"]
    assert debug.finish() == 1


@pytest.mark.full
def test_recording_resumes_after_a_rest(debug):
    launch(debug, "storm_then_calm", "uncaught")

    assert "rests" in debug.output("console")
    assert origin(debug) == "errors.cpp:pick"


@pytest.mark.full
def test_recording_does_not_harm_a_forked_child(debug):
    launch(debug, "forked", "uncaught", subProcess=False)

    assert debug.output() == "9\n"
    assert origin(debug) == "errors.cpp:pick"
