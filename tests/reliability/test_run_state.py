"""Random requests and program events, in any order and any state, against a real session."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.harness.client import Client
from tests.harness.gate import Gate
from tests.harness.markers import Source
from tests.harness.story import Debug

CORE = Source("core/core.cpp")
RESTLESS = Source("reliability/restless.py")
RESUMING = ("continue", "next", "stepIn", "stepOut")
PLACES = {RESTLESS: ["turn", "helper"], CORE: ["compute_call", "twice"]}


class Editor(RuleBasedStateMachine):
    """It waits for no reply unless a rule says so. The client checks that each request gets exactly one."""

    def __init__(self, defaults, core, folder):
        super().__init__()
        folder = Path(tempfile.mkdtemp(dir=folder))
        self.gate = Gate(folder / "gate")
        self.client = Client.spawn(folder)
        self.debug = Debug(self.client, defaults)
        self.debug.run_to(RESTLESS.at("turn"), RESTLESS, self.gate, path=core)
        self.asked = []

    def send(self, command, **arguments):
        self.asked.append(self.client.send(command, arguments))

    @property
    def thread(self):
        return self.client.events("stopped")[-1]["threadId"]

    @rule(command=st.sampled_from([*RESUMING, "pause"]), waits=st.booleans())
    def control(self, command, waits):
        self.send(command, threadId=self.thread)
        if waits:
            self.settle()

    @rule(command=st.sampled_from(["threads", "stackTrace", "scopes", "variables"]), handle=st.integers(0, 9))
    def look(self, command, handle):
        self.send(command, threadId=self.thread, frameId=handle, variablesReference=handle)

    @rule(text=st.sampled_from(["1 + 1", "core.compute(1)", "n"]), cancels=st.booleans())
    def evaluate(self, text, cancels):
        stack = self.client.response(self.client.send("stackTrace", {"threadId": self.thread}))
        for frame in stack.get("body", {}).get("stackFrames", [])[:2]:
            self.send("evaluate", expression=text, frameId=frame["id"], context="repl")
            if cancels:
                self.send("cancel", requestId=self.asked[-1])

    @rule(source=st.sampled_from(list(PLACES)), count=st.integers(0, 2))
    def edit(self, source, count):
        lines = [{"line": source.at(marker).line} for marker in PLACES[source][:count]]
        self.send("setBreakpoints", source={"path": source}, breakpoints=lines)

    @rule()
    def signal_the_program(self):
        os.kill(self.debug.pid, signal.SIGUSR1)

    @rule()
    def settle(self):
        for seq in self.asked:
            assert "has failed" not in self.client.response(seq).get("message", "")

    @invariant()
    def each_stop_follows_an_order(self):
        stops = orders = 0
        for message in list(self.client.received):
            stops += message.get("event") == "stopped"
            orders += message.get("command") in RESUMING and message["success"]
            assert stops <= orders + 1
        assert not self.client.events("terminated"), self.debug.output(None)

    def teardown(self):
        """Whatever has happened, the program runs to its end with the right result."""
        with contextlib.closing(self.client), contextlib.closing(self.gate):
            for source in PLACES:
                self.edit(source, 0)
            self.settle()
            self.gate.release()
            # A program that was running may end before a request arrives.
            while self.client.response(self.client.send("continue", {"threadId": self.thread}))["success"]:
                self.client.wait(
                    lambda: self.client.untaken("stopped") or self.client.events("exited"), "a stop"
                )
                if self.client.untaken("stopped"):
                    self.client.take_event("stopped")
            self.client.wait_event("exited")
            assert self.client.events("exited") == [{"exitCode": 0}], self.debug.output(None)
            assert self.debug.output(None) == "sound\n"


@pytest.mark.parametrize(
    "sessions", [2, pytest.param(25, marks=[pytest.mark.full, pytest.mark.timeout(900)])]
)
def test_any_order_of_requests(launch_defaults, core, tmp_path, sessions):
    options = settings(
        max_examples=sessions,
        stateful_step_count=60,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Editor(launch_defaults, core, tmp_path), settings=options)
