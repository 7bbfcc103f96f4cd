"""Other interpreters and versions of ipykernel, and C++ that PyTorch builds from a cell."""

import os

import pytest

from tests.harness import toolchain
from tests.kernel import test_debugging, test_reports
from tests.kernel.test_debugging import CORE
from tests.kernel.test_reports import ERRORS

pytestmark = pytest.mark.frameworks


def python_with_ipykernel(version):
    python = toolchain.BUILD / "kernels" / version / "bin/python"
    assert python.exists(), f"{python} is missing: run scripts/setup --frameworks"
    return python


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize("story", ["debugging", "vscode", "reports"])
def test_each_version(new_notebook, installed, new_gate, version, story):
    python = toolchain.interpreter(version)
    path = [toolchain.extension("core", CORE, python=python)]
    path += [toolchain.pybind11_extension("errors", ERRORS, python=python)] if story == "reports" else []
    notebook = new_notebook(path, installed(python=python_with_ipykernel(version)))
    if story == "debugging":
        test_debugging.test_from_a_cell_into_cpp_and_back_into_another(notebook)
    elif story == "vscode":
        test_debugging.test_the_requests_of_vs_code(notebook)
    else:
        test_reports.throw_hang_and_crash(notebook, new_gate())


INLINE = """from torch.utils.cpp_extension import load_inline
source = '''
#include <pybind11/pybind11.h>
long scaled(long n) {{
{extra}    long result = n * {factor};
    if (n < 0) throw std::domain_error("negative");
    return result;
}}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("scaled", scaled); }}
'''
ops = load_inline("ops", source, extra_cflags=["-g", "-O0"], no_implicit_headers=True)
ops.scaled(7)"""


@pytest.mark.timeout(600)
def test_load_inline_in_a_cell_that_is_changed_and_run_again(new_notebook, installed, tmp_path):
    python = python_with_ipykernel("3.11")
    [packages] = toolchain.frameworks_python().parents[1].glob("lib/*/site-packages")
    env = {"TORCH_EXTENSIONS_DIR": str(tmp_path / "built"), "PATH": f"{python.parent}:{os.environ['PATH']}"}
    notebook = new_notebook([packages], installed(python=python), env)
    notebook.debug()
    for factor, extra in ((2, ""), (3, "    // One.\n    // Two.\n"), (3, "    // One.\n    // Two.\n")):
        code, shift = INLINE.format(factor=factor, extra=extra), extra.count("\n")
        path = notebook.cell(code, 5 + shift)
        key = notebook.begin(code)
        assert notebook.stopped() == [(path, 5 + shift), (path, 12 + shift)]
        assert notebook.step("next")[0] == (path, 6 + shift)
        assert notebook.variables() == {"n": "7", "result": str(7 * factor)}
        notebook.go()
        assert notebook.finish(key).value == str(7 * factor)
    notebook.break_at(path)
    caller = notebook.cell("ops.scaled(-1)", 1)
    key = notebook.begin("ops.scaled(-1)")
    notebook.stopped()
    assert notebook.step("stepIn") == [(path, 7), (caller, 1)]
    notebook.ask("disconnect")
    assert "scaled at Cell In[3], line 8\n    > if (n < 0) throw" in notebook.finish(key).traceback
