"""The table of thread states, on a scripted debugger."""

import signal

import anyio
import pytest

from dap_proxy.target.threads import State, Threads
from dap_proxy.waiting import Signal
from tests.harness.scripted import ScriptedDebugger

pytestmark = pytest.mark.anyio
ONE, OTHER = 1, 2


class Scene:
    def __init__(self):
        self.native = ScriptedDebugger(Signal(), {ONE: [], OTHER: []})
        self.woken = []
        self.threads = Threads(self.native, self._before_resume)

    async def _before_resume(self, tids):
        self.woken.append(set(tids))

    def play(self, moves):
        threads = self.threads
        actions = {
            "stop": lambda: self.native.stop(ONE),
            "take": lambda: threads.take(threads.pending[0]),
            "dismiss": lambda: threads.dismiss(threads.pending[0]),
            "release": lambda: threads.release(ONE),
            "signal": lambda: threads.release(ONE, signal.SIGSEGV),
            "show": lambda: threads.show(ONE),
            "continue": lambda: threads.release_all(State.HELD, State.SHOWN),
        }
        for move in moves.split():
            actions[move]()


@pytest.fixture
def scene():
    return Scene()


TABLE = [
    ("", State.FREE),
    ("release", State.FREE),
    ("stop", State.PENDING),
    ("stop release", State.PENDING),
    ("stop show", State.PENDING),
    ("stop continue", State.PENDING),
    ("stop dismiss", State.FREE),
    ("stop take", State.HELD),
    ("stop take show", State.HELD),
    ("stop take release", State.FREE),
    ("stop take continue", State.FREE),
    ("stop take stop", State.PENDING),
    ("stop stop take release", State.PENDING),
    ("stop stop dismiss dismiss", State.FREE),
    ("show", State.SHOWN),
    ("show stop", State.PENDING),
    ("show continue", State.FREE),
]


@pytest.mark.parametrize(("moves", "state"), TABLE)
async def test_only_a_free_thread_runs(scene, moves, state):
    scene.play(moves)

    await scene.threads.resume()

    assert scene.threads.state(ONE) is state
    assert scene.native.running == ({ONE, OTHER} if state is State.FREE else {OTHER})


@pytest.mark.parametrize(("moves", "state"), TABLE)
@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_borrowed_thread_comes_back_as_it_was(scene, moves, state, is_cancelled):
    scene.play(moves)
    events = scene.threads.pending

    with anyio.CancelScope() as scope:
        async with scene.threads.borrow(ONE):
            await scene.threads.resume([ONE])
            assert scene.native.running == {ONE}
            if is_cancelled:
                scope.cancel()
                await anyio.sleep_forever()

    assert (scene.threads.state(ONE), scene.threads.pending, scene.native.running) == (state, events, set())


async def test_a_signal_is_delivered_once_and_not_to_borrowed_work(scene):
    scene.play("stop take signal")

    async with scene.threads.borrow(ONE):
        await scene.threads.resume()
    assert scene.native.delivered == []

    for _ in range(2):
        await scene.threads.resume()
        await scene.threads.halt()
    assert scene.native.delivered == [(ONE, signal.SIGSEGV)]


async def test_each_halted_thread_is_prepared_once_before_it_runs(scene):
    await scene.threads.resume()
    await scene.threads.halt()

    for moves in ("show", "", "continue"):
        scene.play(moves)
        await scene.threads.resume()

    assert scene.woken == [{OTHER}, {ONE}]
