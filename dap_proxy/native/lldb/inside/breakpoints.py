"""The proxy's breakpoints and watches.

lldb never sees a condition, since it would compile each one into the program. Nor a thread: it would step
the others past by itself, and such a step that a stop has put off later swallows the int3 of a trap.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import lldb

from .frames import Failure

Condition = Callable[[lldb.SBThread], bool]


class _Breakpoint(NamedTuple):
    made: lldb.SBBreakpoint
    tid: int
    condition: Condition | None


class Breakpoints:
    def __init__(self, target: lldb.SBTarget) -> None:
        self._target = target
        self._handles = itertools.count(1)
        self._addresses: dict[int, int] = {}
        self._sites: dict[int, dict[int, _Breakpoint]] = {}
        self._watches: dict[int, int] = {}

    def __contains__(self, address: int) -> bool:
        return address in self._sites

    def insert(self, address: int, tid: int, condition: Condition | None) -> int:
        made = self._target.BreakpointCreateByAddress(address)
        if not made.GetNumResolvedLocations():
            self._target.BreakpointDelete(made.GetID())
            raise Failure(f"Cannot insert a breakpoint at {address:#x}.")
        handle = next(self._handles)
        self._addresses[handle] = address
        self._sites.setdefault(address, {})[handle] = _Breakpoint(made, tid, condition)
        return handle

    def renew(self, span: range) -> None:
        """For those in a module that another has taken the place of."""
        for address, site in self._sites.items():
            for handle, each in list(site.items()) if address in span else ():
                self._target.BreakpointDelete(each.made.GetID())
                site[handle] = each._replace(made=self._target.BreakpointCreateByAddress(address))

    def watch(self, address: int, size: int, access: str) -> int:
        options, error = lldb.SBWatchpointOptions(), lldb.SBError()
        options.SetWatchpointTypeRead(access != "write")
        writes = {"write": lldb.eWatchpointWriteTypeOnModify, "readWrite": lldb.eWatchpointWriteTypeAlways}
        options.SetWatchpointTypeWrite(writes.get(access, lldb.eWatchpointWriteTypeDisabled))
        made = self._target.WatchpointCreateByAddress(address, size, options, error)
        if error.Fail():
            raise Failure(f"The processor cannot watch that memory: {error.GetCString()}")
        handle = next(self._handles)
        self._watches[handle] = made.GetID()
        return handle

    def remove(self, handle: int) -> None:
        if handle in self._watches:
            self._target.DeleteWatchpoint(self._watches.pop(handle))
        elif handle in self._addresses:
            address = self._addresses.pop(handle)
            self._target.BreakpointDelete(self._sites[address].pop(handle).made.GetID())
            if not self._sites[address]:
                del self._sites[address]

    def clear(self) -> None:
        for handle in [*self._addresses, *self._watches]:
            self.remove(handle)

    def watch_handle(self, number: int) -> int | None:
        return next((handle for handle, made in self._watches.items() if made == number), None)

    def stops(self, thread: lldb.SBThread, address: int) -> bool:
        """Whether one of ours at the address is meant for the thread, and its condition holds."""
        tid = thread.GetThreadID()
        meant = [each.condition for each in self._sites.get(address, {}).values() if each.tid in (0, tid)]
        return None in meant or any(condition and condition(thread) for condition in meant)

    def is_foreign_hit(self, thread: lldb.SBThread, address: int) -> bool:
        """Whether a breakpoint that the user made by command is among the thread's stop reasons."""
        ours = {each.made.GetID() for each in self._sites.get(address, {}).values()}
        numbers = map(thread.GetStopReasonDataAtIndex, range(0, thread.GetStopReasonDataCount(), 2))
        # lldb's internal breakpoints have negative numbers, which arrive here unsigned.
        return any(0 < number < 1 << 31 and number not in ours for number in numbers)

    @contextlib.contextmanager
    def lifted(self, address: int) -> Iterator[None]:
        made = [each.made for each in self._sites.get(address, {}).values()]
        for each in made:
            each.SetEnabled(False)
        try:
            yield
        finally:
            for each in made:
                each.SetEnabled(True)
