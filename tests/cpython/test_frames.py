"""Frames and their variables, against what the child says of itself."""

import ctypes
import itertools
import os
import signal
from pathlib import Path

from pystack.engine import get_process_threads

from dap_proxy.arch import cpu
from dap_proxy.process.ptrace import registers
from tests.cpython.test_child import Child, every_python, rows, thread_of
from tests.harness import toolchain

PLACES = """
    class Outer:
        def méthode(self):
            return sorted([1], key=lambda _:
                stop())
    Outer().méthode()

    def inner():
        try:
            yield stop()
        except KeyError:
            yield stop()
    def outer():
        yield from inner()
    generator = outer()
    next(generator)
    generator.throw(KeyError())

    async def leaf():
        stop()
    async def task():
        await leaf()
    try:
        task().send(None)
    except StopIteration:
        pass

    class Specialised:
        def __init__(self, last):
            if last:
                stop()
    for count in range(100):
        Specialised(count == 99)

    def traced(cell):
        for _ in range(2):
            yield lambda: cell
    def tracer(frame, event, arg):
        stop()
        return tracer
    sys.settrace(tracer)
    list(traced(1))
    sys.settrace(None)
    if hasattr(sys, "monitoring"):
        monitoring = sys.monitoring
        monitoring.use_tool_id(1, "test")
        events = [getattr(monitoring.events, name) for name in ("PY_START", "LINE", "JUMP", "PY_YIELD")]
        for event in events:
            monitoring.register_callback(1, event, lambda *_: stop())
        monitoring.set_local_events(1, traced.__code__, sum(events))
        list(traced(1))

    for gap in (1, 300, 2, 70000):
        exec(compile("\\n" * gap + "(\\nlambda *_: stop())(" + "\\n" * gap + "1)", f"file{gap}", "exec"))
    stop(done=True)
"""


def stack_range(pid: int) -> range:
    (line,) = (
        line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if line.endswith("[stack]")
    )
    return range(*(int(end, 16) for end in line.split()[0].split("-")))


@every_python
def test_frames_are_those_of_f_back(python: str) -> None:
    with Child(python, PLACES) as child:
        interpreter = child.interpreter()
        facts = {}
        while "done" not in facts:
            facts = child.resume()
            frames = interpreter.frames(thread_of(interpreter, child.pid))
            assert frames[0].name == "stop"
            assert rows(frames[1:]) == facts["stack"]
            anchors = [frame.anchor for frame in frames]
            assert anchors == sorted(anchors)
            assert anchors[0] in stack_range(child.pid) and anchors[-1] in stack_range(child.pid)


@every_python
def test_frames_of_one_evaluator_entry_share_an_anchor(python: str) -> None:
    source = """
        def callback(_): stop()
        def caller(): list(map(callback, [1]))
        caller()
    """
    with Child(python, source) as child:
        child.resume()
        interpreter = child.interpreter()
        frames = interpreter.frames(thread_of(interpreter, child.pid))
    groups = [[frame.name for frame in run] for _, run in itertools.groupby(frames, lambda f: f.anchor)]
    if child.version == (3, 10):
        assert groups == [["stop"], ["callback"], ["caller"], ["<module>"]]
    else:
        assert groups == [["stop", "callback"], ["caller", "<module>"]]


@every_python
def test_the_caller_stays_in_place_through_an_evaluator_entry(python: str) -> None:
    attach, single_step = 16, 9
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long
    source = """
        def callback(_): pass
        def finished(): pass
        stop()
        list(map(callback, [1])); finished()
    """
    with Child(python, source) as child:
        child.resume()
        interpreter = child.interpreter()
        thread = thread_of(interpreter, child.pid)
        module = interpreter.frames(thread)[-1]
        assert ptrace(attach, child.pid, 0, 0) == 0
        os.kill(child.pid, signal.SIGCONT)
        names, at_entry, misplaced = [], [], 0
        # There the link to the older frames is only in a register for six instructions.
        links_early = toolchain.IS_ARM and child.version >= (3, 13)
        while "finished" not in names:
            os.waitpid(child.pid, 0)
            frames = interpreter.frames(thread)
            names = [frame.name for frame in frames]
            assert names in (
                [],
                ["<module>"],
                *[["callback"]] * links_early,
                *([top, "<module>"] for top in ("stop", "callback", "finished")),
            )
            misplaced += not frames or frames[-1].anchor != module.anchor
            if registers(child.pid)[cpu.PC] == child.symbols["_PyEval_EvalFrameDefault"]:
                at_entry.append([(frame.name, frame.anchor) for frame in frames])
            if "finished" not in names:
                assert ptrace(single_step, child.pid, 0, 0) == 0
    assert at_entry[0] == [("<module>", module.anchor)]
    # To 3.12, a new CFrame hides the older ones for the few instructions before it is filled in.
    assert misplaced <= (64 if child.version <= (3, 12) else 6 * links_early)


@every_python
def test_threads_agree_with_the_child_and_with_pystack(python: str) -> None:
    source = """
        def work(depth, ready):
            if depth:
                return work(depth - 1, ready)
            ready.release(); forever.acquire()
        forever, ready = threading.Lock(), threading.Lock()
        forever.acquire(); ready.acquire()
        for depth in range(3):
            threading.Thread(target=work, args=(depth, ready)).start()
            ready.acquire()
        frames = sys._current_frames()
        stop(threads=[(t.ident, t.native_id, callers(frames[t.ident])) for t in threading.enumerate()])
    """
    with Child(python, source) as child:
        expected = child.resume()["threads"]
        interpreter = child.interpreter()
        assert sorted((t.ident, t.tid) for t in interpreter.threads()) == sorted(
            tuple(t[:2]) for t in expected
        )
        stacks = {thread.tid: interpreter.frames(thread) for thread in interpreter.threads()}
        for _, tid, stack in expected[1:]:
            assert rows(stacks[tid]) == stack

        theirs = {
            thread.tid: [(frame.code.scope, frame.code.location.lineno) for frame in thread.frames][::-1]
            for thread in get_process_threads(child.pid, stop_process=False)
        }
        assert theirs == {tid: [(frame.name, frame.line) for frame in stack] for tid, stack in stacks.items()}


@every_python
def test_a_deep_stack_takes_one_read_a_frame(python: str) -> None:
    depth = 5_000 if python == "3.10" else 100_000
    source = f"""
        sys.setrecursionlimit(200_000)
        callers = lambda frame: None
        def down(depth): down(depth - 1) if depth else stop()
        down({depth})
    """
    with Child(python, source) as child:
        child.resume()
        interpreter = child.interpreter()
        assert len(interpreter.frames(thread_of(interpreter, child.pid))) == depth + 3
        assert child.memory.reads < depth * (2 if python == "3.10" else 1) + 100


@every_python
def test_variables(python: str) -> None:
    source = """
        def enclosing(free):
            def function(argument, captured, *rest):
                plain, deleted, cell = 1.5, 2, [free]
                del deleted
                stop()
                unbound = empty_cell = lambda: (captured, cell, empty_cell)
            function(None, "two", 3)
        class Body:
            member = 7
            enclosing("é")
        [stop() for item in [5]]
    """
    with Child(python, source) as child:
        child.resume()
        interpreter = child.interpreter()

        def texts(variables: list[tuple[str, int]]) -> dict[str, str]:
            return {name: interpreter.objects.describe(address).text for name, address in variables}

        _, function, _, body, module = interpreter.frames(thread_of(interpreter, child.pid))
        assert texts(interpreter.locals(function)) == {
            "argument": "None",
            "captured": "'two'",
            "rest": "(3,)",
            "plain": "1.5",
            "cell": "['é']",
            "free": "'é'",
        }
        assert texts(interpreter.locals(body))["member"] == "7"
        assert interpreter.locals(module) == interpreter.globals(function)
        assert texts(interpreter.globals(function))["os"] == "<module 'os'>"

        child.resume()
        comprehension = interpreter.frames(thread_of(interpreter, child.pid))[1]
        assert texts(interpreter.locals(comprehension))["item"] == "5"
