"""Which `<string>` frames an editor is told to fold."""

import pytest

from tests.harness.children import Children, each_stop
from tests.harness.markers import Place

pytestmark = [pytest.mark.editors, pytest.mark.backend("gdb")]


def unfolded(debug):
    return [frame.name for frame in debug.frames() if not frame.subtle]


@pytest.mark.parametrize(
    ("method", "below"),
    [("spawn", []), ("forkserver", []), ("fork", ["<module>"])],
    ids=["spawn", "forkserver", "fork"],
)
def test_only_the_command_of_multiprocessing_is_folded(debug, new_debug, tmp_path, method, below):
    place = Place(tmp_path / "task.py", 2)
    place.path.write_text("def leaf():\n    return 1\n\n\ndef run():\n    exec('leaf()')\n")
    start = f"multiprocessing.get_context({method!r}).Process(target=task.run)"
    code = f"import multiprocessing, task; worker = {start}; worker.start(); worker.join()"
    children = Children(debug, new_debug, [place], each_stop(unfolded))
    debug.launch(code=code, cwd=tmp_path, breakpoints=[place])

    assert debug.wait_exit() == 0
    assert children.that_stopped()[-1][1] == [["leaf", "<module>", "run", *below]]
