"""The comparison must notice every difference, and count each once."""

from pathlib import Path

import pytest

from tests.compare.results import WHOLE, Result, differences, read_expected, read_junit, reason_for

PASSED, FAILED = Result("passed"), Result("failure", "1 != 2")
CLEAN = {"a": PASSED, "b": PASSED, WHOLE: Result("status 0")}


def test_junit_with_namesakes_and_control_characters():
    cases = '<testcase name="a"/><testcase name="a"><failure>\x1b1 != 2</failure></testcase>'
    cases += '<testcase classname="C" name="b"><skipped message="why"/></testcase>'

    assert read_junit(f"<testsuite>{cases}</testsuite>") == {
        "a": PASSED,
        "a'": Result("failure", "?1 != 2"),
        "C.b": Result("skipped", "why"),
    }


@pytest.mark.parametrize(
    ("debugged", "differing"),
    [
        (CLEAN, []),
        (CLEAN | {"b": FAILED, WHOLE: Result("status 2")}, ["b"]),
        (CLEAN | {"b": FAILED, WHOLE: Result("status 139")}, ["b", WHOLE]),
        (CLEAN | {WHOLE: Result("status 1")}, [WHOLE]),
        ({"a": PASSED, WHOLE: Result("status 0")}, ["b"]),
        ({WHOLE: Result("status 0")}, [WHOLE]),
    ],
)
def test_differences(debugged, differing):
    assert [each.test for each in differences(CLEAN, debugged)] == differing


def test_an_expected_difference_needs_a_reason(tmp_path):
    read_expected(Path(__file__).with_name("expected.txt"))
    (path := tmp_path / "expected.txt").write_text("# A comment\n3.11/*::*.test_a   It asks.\n")
    expected = read_expected(path)
    assert reason_for("3.11/cpython/test_sys::Case.test_a", expected) == "It asks."
    assert reason_for("3.12/cpython/test_sys::Case.test_a", expected) is None

    path.write_text("3.11/*\n")
    with pytest.raises(SystemExit, match="no reason"):
        read_expected(path)
