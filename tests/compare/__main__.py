"""Runs other projects' tests plainly and under dap-proxy, and fails if a test's result differs.

The debugged run has a Python and a native breakpoint that are bound but never hit, the default exception
filter, and a session for each child process. Every stop is continued. Differences that are accepted are
listed in tests/compare/expected.txt.
"""

import argparse
import collections
import fnmatch
import hashlib
import json
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import attrs

from tests.compare import job
from tests.compare.results import TIMED_OUT, WHOLE, Result, Results, differences, read_expected, reason_for
from tests.compare.suites import SUITES
from tests.harness import toolchain

_FOLDER = toolchain.BUILD / "compare"
_MOST_LINES = 40


@attrs.frozen
class Module:
    name: str
    plain: job.Job


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__)
    add = parser.add_argument
    add("modules", nargs="*", metavar="MODULE", help="only these test modules; * and ? match as in a shell")
    add("--suite", action="append", choices=SUITES, help="only this suite; may be repeated")
    add("--python", action="append", choices=toolchain.VERSIONS, help="in place of each suite's own versions")
    add("--skip", action="append", default=[], metavar="MODULE", help="leave these modules out")
    add("--backend", choices=("gdb", "lldb"), default="gdb")
    add("--jobs", type=int, default=1, help="how many modules run at once")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each run of a module")
    add("--fresh", action="store_true", help="run the plain half again, though its results are cached")
    add("--plain-only", action="store_true", help="only fill the cache")
    add("--log", action="store_true", help="keep the server's log of each module in .build/compare")
    add("--list", action="store_true", help="name the chosen modules, and run nothing")
    return parser


def _chosen(options: argparse.Namespace) -> list[tuple[str, str, str]]:
    """Each as its version, suite and module."""

    def matches(module: str, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(module, pattern) for pattern in patterns)

    return [
        (version, name, module)
        for name in options.suite or SUITES
        for version in options.python or SUITES[name].versions
        for module in SUITES[name].modules
        if matches(module, options.modules or ["*"]) and not matches(module, options.skip)
        if SUITES[name].has(module, version)
    ]


def _prepare(version: str, name: str, module: str, seconds: float) -> Module:
    """This needs the network for a package, so it happens outside the namespace."""
    suite = SUITES[name]
    extension = toolchain.extension("idle", job.IDLE, python=toolchain.interpreter(version))
    arguments = [str(extension), *suite.command(module, version)]
    plain = job.Job(str(suite.interpreter(version)), arguments, suite.variables, seconds)
    return Module(f"{version}/{name}/{module}", plain)


def _plain_results(module: Module, is_fresh: bool) -> Results:
    """They are cached for as long as the interpreter, or the venv's link to it, stays the same file."""
    python = Path(module.plain.python)
    key = [str(python), python.lstat().st_mtime, module.plain.arguments, module.plain.variables]
    key.append(job.DRIVER.path.read_text())
    cache = _FOLDER / f"plain-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"
    if cache.exists() and not is_fresh:
        return {name: Result(*fields) for name, fields in json.loads(cache.read_text()).items()}
    results = job.run(module.plain)
    if results[WHOLE].outcome != TIMED_OUT:
        cache.write_text(json.dumps({name: attrs.astuple(each) for name, each in results.items()}))
    return results


def _quoted(text: str) -> str:
    return textwrap.indent("\n".join(text.strip().splitlines()[-_MOST_LINES:]), "        ")


def _compare(module: Module, options: argparse.Namespace, expected: dict[str, str]) -> tuple[str, dict]:
    """What to print, and what to add to the totals."""
    began = time.monotonic()
    plain = _plain_results(module, options.fresh)
    if len(plain) == 1 and plain[WHOLE].outcome not in ("status 0", "status 4"):
        # Status 4 is regrtest's for a module that is skipped as a whole.
        heading = f"BROKEN  {module.name}: without the debugger, no results and {plain[WHOLE].outcome}"
        return f"{heading}\n{_quoted(plain[WHOLE].text)}", {"broken": 1}
    log = str(_FOLDER / f"{module.name.replace('/', '-')}.log") if options.log else None
    debugged = plain
    if not options.plain_only:
        debugged = job.run(attrs.evolve(module.plain, backend=options.backend, log=log))

    lines, counts = [], {"tests": len(plain) - 1, "expected": 0, "differ": 0}
    for each in differences(plain, debugged):
        name = f"{module.name}::{each.test}"
        reason = reason_for(name, expected)
        counts["expected" if reason else "differ"] += 1
        lines.append(f"    {name}: {each.plain.outcome} plainly, {each.debugged.outcome} under dap-proxy")
        lines.append(_quoted(f"Expected: {reason}" if reason else each.debugged.text or each.plain.text))
    outcomes = collections.Counter(each.outcome for name, each in plain.items() if name != WHOLE)
    facts = [f"{count} {outcome}" for outcome, count in outcomes.most_common()]
    facts += [] if options.plain_only else debugged[WHOLE].text.splitlines()[-1:]
    facts.append(f"{time.monotonic() - began:.0f} s")
    mark = "DIFFERS" if counts["differ"] else "plain" if options.plain_only else "same"
    return "\n".join([f"{mark:<7} {module.name}: {', '.join(facts)}", *lines]), counts


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.jobs < 1 or options.timeout <= 0:
        parser.error("--jobs and --timeout must be positive.")
    chosen = _chosen(options)
    if not chosen:
        parser.error("no module matches. --list names them all.")
    if options.list:
        print("\n".join("/".join(each) for each in chosen))
        return 0
    expected = read_expected(Path(__file__).with_name("expected.txt"))
    modules = [_prepare(*each, options.timeout) for each in chosen]
    _FOLDER.mkdir(exist_ok=True)
    totals: collections.Counter[str] = collections.Counter()
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for done in as_completed([pool.submit(_compare, each, options, expected) for each in modules]):
            text, counts = done.result()
            print(text, flush=True)
            totals.update(counts)
    finally:
        pool.shutdown(cancel_futures=True)
    print(
        f"Of {totals['tests']} tests in {len(modules)} modules, {totals['differ']} differ and "
        f"{totals['expected']} more differ as expected. {totals['broken']} modules gave no plain results."
    )
    return int(bool(totals["differ"] or totals["broken"]))


if __name__ == "__main__":
    sys.exit(main())
