"""Tells the editor of threads that have started or ended.

The threads are listed from time to time rather than followed, so the program never waits for this, and one
that starts thousands of short-lived threads causes hardly any events.
"""

import anyio

from dap_proxy.control.runner import Runner
from dap_proxy.session.editor import Editor
from dap_proxy.session.run import Run

_POLL_SECONDS = 0.25


class ThreadEvents:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._announced: set[int] = set()

    def update(self, runner: Runner, among: set[int] | None = None) -> list[int]:
        """Gives the threads that the editor knows of then. Of the new ones, it hears only of those `among`.

        Call it before a thread's id is sent in any other message: nvim-dap takes a `started` event for a
        thread that it knows to mean that the thread runs again.
        """
        alive, is_ours = runner.target.process.threads(), runner.agent.safe_point.is_ours
        for tid in sorted(self._announced.difference(alive)):
            self._announced.remove(tid)
            self._editor.event("thread", {"reason": "exited", "threadId": tid})
        for tid in alive:
            if tid not in self._announced and (among is None or tid in among) and not is_ours(tid):
                self._announced.add(tid)
                self._editor.event("thread", {"reason": "started", "threadId": tid})
        return [tid for tid in alive if tid in self._announced]

    async def watch(self, run: Run) -> None:
        """While the program runs, a thread is announced once it has been seen twice."""
        seen: set[int] = set()
        while run.runner and run.runner.target.is_live and not run.ended.is_set():
            self.update(run.runner, seen)
            seen = set(run.runner.target.process.threads())
            with anyio.move_on_after(_POLL_SECONDS):
                await run.ended.wait()
