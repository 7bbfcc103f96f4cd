"""The loop that runs the program, on a scripted debugger."""

import anyio
import pytest

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.target.run_loop import CancelToken, Goal, Lock, RunLoop, Until
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.target.threads import State, Threads
from dap_proxy.waiting import Signal
from tests.harness.scripted import ScriptedDebugger

pytestmark = pytest.mark.anyio
FREE, PENDING, HELD = State.FREE, State.PENDING, State.HELD
# What happens at each address.
PASS, STOP, ROUTINE, FAILS, ROUTINE_FAILS, UNJUDGED, FOREIGN = range(1, 8)


class Scene(Goal):
    lends_lock = True

    def __init__(self, *scripts, only=None):
        changed = Signal()
        self.native = ScriptedDebugger(changed, dict(enumerate(scripts, start=1)))
        self.threads = Threads(self.native, lambda tids: anyio.lowlevel.checkpoint())
        self.sites = Sites(self.native, self.threads, lambda address: False)
        self.loop = RunLoop(self.native, self.threads, self.sites, Lock(changed), changed)
        self.chores, self._only, self._tids = [], only, range(1, len(scripts) + 1)

    async def _chore(self, tid):
        self.chores.append(tid)
        if await self._address(tid) == ROUTINE_FAILS:
            raise OSError("broken")

    async def _address(self, tid):
        return next(iter((await self.native.registers(tid)).values()))

    def runnable(self):
        return self._only

    async def accepts(self, event):
        address = await self._address(event.tid)
        if address == UNJUDGED:
            raise UserError("broken")
        return address in (PASS, STOP, FAILS)

    async def handle(self, event):
        address = await self._address(event.tid)
        if address == FAILS:
            raise OSError("broken")
        return event.tid if address == STOP else None

    async def run(self, goal=None, seconds=0.002, token=None):
        for address in (ROUTINE, ROUTINE_FAILS):
            if not self.sites.at(address):
                await self.sites.add(Hook(address, self._chore, is_routine=True))
        async with self.loop.lock.held():
            return await self.loop.run(goal or self, seconds, token)

    @property
    def states(self):
        return [self.threads.state(tid) for tid in self._tids]


@pytest.mark.parametrize(
    ("scripts", "only", "outcome", "states", "chores"),
    [
        ([[]], None, None, [FREE], []),
        ([[STOP]], None, 1, [HELD], []),
        ([[PASS, PASS, STOP]], None, 1, [HELD], []),
        ([[STOP], [STOP]], None, 1, [HELD, PENDING], []),
        ([[PASS, STOP], [STOP]], None, 2, [PENDING, HELD], []),
        ([[ROUTINE, ROUTINE, STOP]], None, 1, [HELD], [1, 1]),
        ([[FOREIGN], [PASS, STOP]], None, 2, [PENDING, HELD], []),
        ([[STOP], [PASS, STOP]], [2], 2, [FREE, HELD], []),
        ([[STOP]], [], None, [FREE], []),
    ],
)
async def test_each_event_is_reported_released_or_left_pending(scripts, only, outcome, states, chores):
    scene = Scene(*scripts, only=only)

    assert await scene.run(seconds=60 if outcome else 0.002) == outcome

    assert (scene.states, scene.chores) == (states, chores)


@pytest.mark.parametrize("address", [FAILS, ROUTINE_FAILS, UNJUDGED])
async def test_an_error_in_a_handler_leaves_no_thread_frozen(address):
    scene = Scene([address, STOP])

    with pytest.raises((OSError, UserError), match="broken"):
        await scene.run(seconds=60)

    assert await scene.run(seconds=60) == 1


async def test_a_call_into_the_program_leaves_other_hits_for_later():
    scene = Scene([ROUTINE], [STOP])

    assert await scene.run(Until(lambda: scene.chores), 60)

    assert scene.states == [FREE, PENDING]
    assert await scene.run(seconds=60) == 2


async def test_a_token_that_is_cancelled_beforehand_runs_nothing():
    scene, token = Scene([STOP]), CancelToken()
    token.cancel()

    assert await scene.run(seconds=60, token=token) is None

    assert (scene.states, scene.native.running) == ([FREE], set())


async def test_a_request_gets_the_lock_while_events_never_let_up():
    scene, token = Scene([PASS] * 1000 + [STOP]), CancelToken()

    async def request():
        async with scene.loop.lock.held():
            token.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(request)
        assert await scene.run(seconds=60, token=token) is None


async def test_the_programs_end_ends_the_run():
    scene = Scene([])

    async def end():
        await anyio.wait_all_tasks_blocked()
        scene.native.ended(0)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(end)
        with pytest.raises(Ended):
            await scene.run(seconds=60)
