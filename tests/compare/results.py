"""The results of one module's tests, and the differences between two runs of it."""

import fnmatch
import re
from pathlib import Path
from xml.etree import ElementTree

import attrs

# The name under which the end of the test runner itself is compared.
WHOLE = "(the run)"
TIMED_OUT = "timed out"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(5[5-7]\d{3}|6553[45]);")


@attrs.frozen
class Result:
    outcome: str
    text: str = ""


Results = dict[str, Result]


@attrs.frozen
class Difference:
    test: str
    plain: Result
    debugged: Result


def read_junit(text: str) -> Results:
    """CPython's runner writes control characters as they are, and gives some tests the same name."""
    results: Results = {}
    for case in ElementTree.fromstring(_NOT_XML.sub("?", text)).iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        name = re.sub(r"\b0x[0-9a-f]{8,}\b", "0x", name)
        while name in results:
            name += "'"
        marks = [each for each in case if each.tag in ("failure", "error", "skipped")]
        said = "\n".join(each.text or each.get("message", "") for each in marks)
        results[name] = Result("+".join(sorted({each.tag for each in marks})) or "passed", said)
    return results


def differences(plain: Results, debugged: Results) -> list[Difference]:
    """A runner that died has reported no test, which counts as one difference and not as hundreds."""
    absent = Result("absent")
    has_died = 1 in (len(plain), len(debugged)) and len(plain) != len(debugged)
    if has_died:
        return [Difference(WHOLE, plain[WHOLE], debugged[WHOLE])]
    pairs = [Difference(it, plain.get(it, absent), debugged.get(it, absent)) for it in plain | debugged]
    found = [each for each in pairs if each.plain.outcome != each.debugged.outcome]
    # A failed test changes the runner's status, which then says nothing new.
    is_explained = len(found) > 1 and debugged[WHOLE].outcome in ("status 0", "status 1", "status 2")
    return [each for each in found if not (each.test == WHOLE and is_explained)]


def read_expected(path: Path) -> dict[str, str]:
    """Each line is a pattern, two or more spaces, and the reason."""
    expected = {}
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if line.strip() and not line.startswith("#"):
            pattern, _, reason = line.partition("  ")
            if not reason.strip():
                raise SystemExit(f"{path}:{number} gives no reason. Add one after two spaces.")
            expected[pattern] = reason.strip()
    return expected


def reason_for(name: str, expected: dict[str, str]) -> str | None:
    return next((why for pattern, why in expected.items() if fnmatch.fnmatchcase(name, pattern)), None)
