"""A part of NumPy's own tests gives the same results under the debugger as without."""

import re
import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

# They cover warnings, floating-point traps, reference counts, threads and child processes.
MODULES = ["test_errstate", "test_abc", "test_scalar_ctors", "test_indexing", "test_multithreading"]


def outcomes(report):
    return re.findall(r"^(\S*::.*?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)", report, re.MULTILINE)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_numpys_tests_give_the_same_results(debug, tmp_path):
    arguments = ["-v", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs"]
    arguments += [f"numpy._core.tests.{name}" for name in MODULES]
    plain = subprocess.run(
        [toolchain.PYTHON, "-m", "pytest", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    never = [Source("core/loop.py").at("body"), Source("core/core.cpp").at("compute")]
    debug.launch(None, *arguments, module="pytest", cwd=tmp_path, breakpoints=never, subProcess=False)

    assert debug.wait_exit(timeout=800) == plain.returncode
    assert sum(outcome == "PASSED" for _, outcome in outcomes(plain.stdout)) > 200
    assert outcomes(debug.output()) == outcomes(plain.stdout)
