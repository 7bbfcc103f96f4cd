"""Cells' names, their files and their native passages. None of this needs a process."""

import json
import random

import pytest
from ipykernel.compiler import murmur2_x86

from dap_proxy.cli.kernel import sockets
from dap_proxy.cli.kernel.cells import STAND_IN, Cell, Cells, murmur2
from dap_proxy.errors import UserError
from dap_proxy.symbols.sources import Location


def test_a_cell_has_the_name_that_ipykernel_gives_it():
    chance = random.Random(1)
    for length in range(200):
        text, seed = "".join(chance.choices("ab \né€𝄞", k=length)), chance.getrandbits(32)
        assert murmur2(text.encode(), seed) == murmur2_x86(text, seed)


@pytest.mark.parametrize(
    ("code", "magics"),
    [
        ("x = (1\n  % 2)\n!ls\ny = '''\n%kept\n'''", [2]),
        ("if x:\n    files = !ls (\n    %time f()\nzip?", [1, 2, 3]),
        ("!echo it's \\\n  long\nx = 1", [0]),
        ("  x = 1\n  %pwd", [1]),
        ("%%time\nx = 1", [0]),
        ("x = 1\r\nawait y", []),
    ],
)
def test_a_cells_file_is_python_with_the_same_lines(code, magics):
    text = Cell("\n \n" + code, "").python
    compile(text, "", "exec", 0x2000)
    assert [at for at, line in enumerate(text.split("\n")) if STAND_IN in line] == magics


@pytest.mark.parametrize("code", ["", "\n\n", "def (", "\0", "%%", "(" * 500, "'''\n!x"])
def test_a_broken_cell_is_no_error(code):
    cell = Cell(code, "")
    assert cell.python.endswith("\n") and not cell.is_passage(1)


@pytest.mark.parametrize("opening", ['"""', '"""\\', 'r"""'])
def test_a_string_that_was_compiled_maps_to_its_latest_cell(tmp_path, opening):
    cells = Cells()
    cells.folder = str(tmp_path)
    code = f'\nsource = {opening}\nint one() {{\n  return 1;\n}}\n"""\nload(source)'
    for each in (code + " ", code):
        cells.note_execution(each)
    cell, main = cells.of(code), tmp_path / "main.cpp"
    assert cells.places(cell, 4) == [] and cells.places(cell, 7) == [Location(cell.path, 6)]
    main.write_text("#include <torch/extension.h>\nint one() {\n  return 1;\n}\n\nPYBIND11_MODULE")
    cells.find_copies([str(tmp_path / "inline.so")])
    assert cells.places(cell, 4) == [Location(str(main), 3)]
    assert cells.cell_line(Location(str(main), 3)) == (cell, 4)
    assert cells.cell_line(Location(str(main), 6)) is None
    assert cells.places(cells.of(code + " "), 4) == []


def test_a_cell_is_not_written_where_others_can_write(tmp_path):
    cells = Cells()
    cells.folder = str(tmp_path)
    tmp_path.chmod(0o777)
    with pytest.raises(UserError, match="others can write"):
        cells.write(cells.of("1"))


def test_a_connection_file_for_another_interface_is_refused(tmp_path):
    """It is only read."""
    ports = {f"{name}_port": 1 for name in ("shell", "control", "stdin", "iopub", "hb")}
    (path := tmp_path / "kernel.json").write_text(json.dumps({**ports, "ip": "0.0.0.0"}))
    with pytest.raises(UserError, match="on this machine only"):
        sockets.read_connection(str(path))
