"""The native half of the agent: C functions that the proxy generates, and writes into the program.

They let the agent do without ctypes, a thread and wrapper functions, each of which changes some programs.
`agent/native.py` is their Python side, and `agent/words.py` lists the memory that they share.
"""

import struct
from collections.abc import Callable

from dap_proxy.agent import words
from dap_proxy.arch.assembler import (
    Expression,
    Local,
    Operand,
    Variable,
    function,
    jump_to,
    local_variables,
    preserving_floats,
    repeat,
    returns,
    value,
    when,
)
from dap_proxy.binary.elf import PAGE
from dap_proxy.cpython import calling
from dap_proxy.cpython.frames import OWNED_BY_EVALUATOR, TAG_BITS
from dap_proxy.cpython.layout import ABSENT, Layout

_PART_BYTES = 8 << 10
# Each takes that many bytes. The shared words have the pages before the first.
PARTS = (
    *("header", "call", "guard", "redirect", "finalized", "unreachable", "helper", "safe_point"),
    "running_code",
    *("trace", "chains", "hook_state", "retrace", "set_trace", "set_specific"),
)
SHARED_BYTES = 8 * words.COUNT + PAGE - 1 & -PAGE
SIZE = SHARED_BYTES + _PART_BYTES * len(PARTS)
# Within the header: the text that marks it, and two PyMethodDefs.
MARK_BYTES, CALL_DEFINITION, GUARD_DEFINITION = 256, 256, 288
_EXTRA_FRAMES = 1000
_CHAIN_SHIFT = 6
# Added to the address of a file's name, it gives the key of all lines in that file.
_WHOLE_FILE = 7
_DYNAMO = b"torch._C._dynamo.eval_frame"


class Natives:
    def __init__(self, start: int, layout: Layout, symbol: Callable[[str], int]) -> None:
        """`start` is the address of SIZE bytes, and `symbol` gives that of a name in the program."""
        self.start = start
        self._layout = layout
        self._symbol = symbol
        self._runtime = value(symbol("_PyRuntime"))
        self._none = symbol("_Py_NoneStruct")
        # CPython 3.10 and 3.11 have no sys.monitoring.
        self.traces = layout.thread_tracer != ABSENT

    def address(self, part: str) -> int:
        return self.start + SHARED_BYTES + _PART_BYTES * PARTS.index(part)

    @property
    def code_span(self) -> range:
        return range(self.start + SHARED_BYTES, self.start + SIZE)

    def word_address(self, index: int) -> int:
        return self.start + 8 * index

    def _word(self, index: int) -> Variable:
        return value(self.word_address(index)).at()

    def _c(self, name: str, *arguments: Operand) -> Expression:
        return value(self.address(name) if name in PARTS else self._symbol(name))(*arguments)

    def code(self, mark: bytes) -> bytes:
        """All that follows the shared words."""
        parts = {
            "header": mark.ljust(MARK_BYTES, b"\0") + self._definitions(),
            "call": self._call(),
            "guard": self.guard(),
            "redirect": self._redirect(),
            # Python calls this at its very end. The proxy has a breakpoint here, and in the next two.
            "finalized": function(0, *(self._word(it).set(0) for it in (words.ENTRY, words.TRACER))),
            "unreachable": function(0),
            "safe_point": function(0),
            "helper": self._helper(),
            **({"running_code": self._running_code()} if self._layout.is_free_threaded else {}),
            **(self._tracing() if self.traces else {}),
        }
        assert max(map(len, parts.values())) <= _PART_BYTES
        return b"".join(parts.get(name, b"").ljust(_PART_BYTES, b"\0") for name in PARTS)

    def _definitions(self) -> bytes:
        name = self.address("header") + GUARD_DEFINITION + 32
        rows = [("call", calling.VARARGS), ("guard", calling.FASTCALL_WITH_KEYWORDS)]
        table = b"".join(struct.pack("<4Q", name, self.address(part), flags, 0) for part, flags in rows)
        return table + b"dap-proxy\0"

    def _call(self) -> bytes:
        """`call(address, *integers)`. Bound to an object, it takes the result for a new reference."""
        is_for_object, arguments, *numbers = local_variables(6)
        parse = self._c("PyArg_ParseTuple", arguments, b"K|KKK", *(each.address for each in numbers))
        result = numbers[0]
        return function(
            2,
            when(parse.as_int().equals(0), returns(0)),
            result.set(numbers[0](*numbers[1:])),
            when(is_for_object, returns(result)),
            returns(self._c("PyLong_FromUnsignedLongLong", result)),
        )

    def _helper(self) -> bytes:
        """A thread that only takes the GIL, at which every Python thread stands where Python may run."""
        state = Local(0)
        return function(
            0,
            state.set(self._c("PyGILState_Ensure")),
            self._c("safe_point"),
            self._c("PyGILState_Release", state),
        )

    def _running_code(self) -> bytes:
        """A list of the code of every frame. Python cannot walk another thread's frames while that runs."""
        layout = self._layout
        found, interpreter, state, frame = local_variables(4)
        is_pythons = frame.at(layout.frame_owner, 1).below(OWNED_BY_EVALUATOR)
        walk = repeat(
            frame,
            when(is_pythons, self._c("PyList_Append", found, frame.at(layout.frame_code) & ~TAG_BITS)),
            frame.set(frame.at(layout.frame_previous)),
        )
        return function(
            0,
            found.set(self._c("PyList_New", 0)),
            when(found.equals(0), returns(0)),
            interpreter.set(self._c("PyInterpreterState_Get")),
            self._c("_PyEval_StopTheWorld", interpreter),
            state.set(interpreter.at(layout.interp_threads)),
            repeat(
                state, frame.set(state.at(layout.thread_frame)), walk, state.set(state.at(layout.thread_next))
            ),
            self._c("_PyEval_StartTheWorld", interpreter),
            returns(found),
        )

    def _set_tracing(self, state: Expression, depth: Operand) -> Expression:
        """While the depth is above 0, no tracer, profiler or monitoring tool gets events from the thread."""
        counter = state.at(self._layout.thread_tracing, 4)
        return when(value(1), counter.set(depth), *([self._note_tracers(state)] if self.traces else []))

    def _note_tracers(self, state: Expression) -> Expression:
        """The evaluator looks only at one flag, in its CFrame."""
        layout = self._layout
        is_observed = (state.at(layout.thread_tracer) | state.at(layout.thread_profiler)).differs(0)
        flag = is_observed & state.at(layout.thread_tracing, 4).equals(0)
        return state.at(layout.thread_cframe).at(size=1).set(value(0) - flag & calling.use_tracing(layout))

    def guard(self) -> bytes:
        """Calls a Python function of the agent's so that the program cannot tell.

        It has frames to spare beyond the recursion limit, and no tracer or compiler sees it. Signal handlers
        wait meanwhile: CPython runs them on the main thread only, and for now names none.
        """
        layout = self._layout
        target, arguments, count, names, state, is_main, result, dynamo, compiler, depth, *error = (
            local_variables(13)
        )
        ident, main = state.at(layout.thread_ident), self._runtime.at(layout.runtime_main_thread)
        recursion, room = state.at(layout.thread_recursion, 4), _EXTRA_FRAMES * calling.room_per_frame(layout)
        evaluator = self._c("_PyInterpreterState_GetEvalFrameFunc", state.at(layout.thread_interp))
        vectorcall = (
            target + target.at(calling.TYPE + layout.shift).at(calling.VECTORCALL_OFFSET + layout.shift)
        ).at()

        def set_compiler(callback: Operand) -> Expression:
            """torch.compile hooks the evaluator, and keeps its callback for each thread."""
            return self._c("PyObject_CallMethod", dynamo, b"set_eval_frame", b"(O)", callback)

        fail = [self._c("Py_DecRef", result), result.set(0)]
        return function(
            4,
            state.set(self._c("PyThreadState_Get")),
            depth.set(state.at(layout.thread_tracing, 4)),
            self._set_tracing(state, depth + 1),
            recursion.set(recursion + room),
            is_main.set(main.equals(ident)),
            when(is_main, main.set(0)),
            compiler.set(0),
            when(
                evaluator.differs(self._symbol("_PyEval_EvalFrameDefault")),
                dynamo.set(self._c("PyDict_GetItemString", self._c("PyImport_GetModuleDict"), _DYNAMO)),
                when(dynamo, compiler.set(set_compiler(self._none)), self._c("PyErr_Clear")),
            ),
            preserving_floats(Local(13), result.set(vectorcall(target, arguments, count, names))),
            when(
                compiler,
                self._c("PyErr_Fetch", *(each.address for each in error)),
                self._c("Py_DecRef", set_compiler(compiler)),
                self._c("Py_DecRef", compiler),
                self._c("PyErr_Restore", *error),
            ),
            recursion.set(recursion - room),
            when(is_main, main.set(ident), self._look_for_signals(state)),
            when(
                self._word(words.RAISE_IN).equals(ident),
                self._word(words.RAISE_IN).set(0),
                self._c("PyErr_SetNone", self._word(words.RAISE)),
                *fail,
            ),
            when(
                is_main & self._word(words.RUN_HANDLERS) & result.differs(0),
                self._word(words.RUN_HANDLERS).set(0),
                self._set_tracing(state, 0),
                when(self._c("PyErr_CheckSignals").as_int(), *fail),
            ),
            self._set_tracing(state, depth),
            returns(result),
        )

    def _look_for_signals(self, state: Expression) -> Expression:
        """The evaluator has forgotten any that came while there was no main thread."""
        if self._layout.thread_eval_breaker == ABSENT:
            return self._c("_PyEval_SignalReceived", state.at(self._layout.thread_interp))
        breaker = state.at(self._layout.thread_eval_breaker, 1)
        return breaker.set(breaker | calling.SIGNALS_AND_CALLS_PENDING)

    def _redirect(self) -> bytes:
        """The vectorcall of a built-in function that `agent.native.Native.redirect` has changed."""
        builtin, arguments, count, names, plan, result = local_variables(6)
        planner = builtin.at(calling.DEFINITION + self._layout.shift).at(calling.DEFINITION_SIZE)
        items = [plan.at(self._layout.tuple_items + 8 * index) for index in range(3)]
        return function(
            4,
            plan.set(self._c("guard", planner, arguments, count, names)),
            when(plan.equals(0), returns(0)),
            result.set(self._c("PyObject_Call", *items)),
            self._c("Py_DecRef", plan),
            returns(result),
        )

    # Tracing, before 3.12

    def _tracing(self) -> dict[str, bytes]:
        # A thread's trace function is one of these jumps, each of which stands for one of the program's own.
        chains = (
            jump_to(self.address("trace"), self._word(words.CHAINS + it)) for it in range(words.CHAIN_COUNT)
        )
        return {
            "trace": self._trace(),
            "chains": b"".join(each.ljust(1 << _CHAIN_SHIFT, b"\0") for each in chains),
            "hook_state": self._hook_state(),
            "retrace": self._retrace(),
            "set_trace": self._set_trace(),
            "set_specific": self._set_specific(),
        }

    def _is_ours(self, tracer: Expression) -> Expression:
        return (tracer - self.address("chains")).below(words.CHAIN_COUNT << _CHAIN_SHIFT)

    def _trace(self) -> bytes:
        layout = self._layout
        owner, frame, what, argument, chained, event, key, file, result, *passed = local_variables(12)
        data = frame if layout.frame_object_data == ABSENT else frame.at(layout.frame_object_data)
        code, tracer = data.at(layout.frame_code), self._word(words.TRACER)
        find_key = when(
            event.equals(words.LINE),
            file.set(code.at(layout.code_filename) + _WHOLE_FILE),
            key.set(code.at(layout.code_filename) + (frame.at(layout.frame_object_line, 4) << 48)),
            otherwise=[
                key.set(code + event),
                when(event.equals(words.CALL), key.set(code.at(layout.code_name))),
                file.set(key),
            ],
        )

        def slot(place: Local) -> Variable:
            """Where the table of declined places has this one, if at all."""
            index = (place >> 4) + (place >> 48) & words.DISABLED_COUNT - 1
            return ((index << 3) + self.word_address(words.DISABLED)).at()

        ask_agent = when(
            tracer,
            passed[0].set(frame),
            passed[1].set(self._c("PyLong_FromLong", event)),
            passed[2].set(argument),
            when(argument.equals(0), passed[2].set(self._none)),
            result.set(self._c("guard", tracer, passed[0].address, len(passed), 0)),
            self._c("Py_DecRef", passed[1]),
            when(result.equals(0), returns(-1)),
            when(result.equals(self._symbol("_Py_TrueStruct")), slot(key).set(key)),
            when(result.equals(self._none), slot(file).set(file)),
            self._c("Py_DecRef", result),
        )
        state = key
        return function(
            5,
            event.set(what.as_int()),
            when(event.equals(words.RETURN), when(argument.equals(0), event.set(words.UNWIND))),
            when(
                self._word(words.EVENTS) >> event & 1,
                find_key,
                when(slot(file).differs(file), when(slot(key).differs(key), ask_agent)),
            ),
            when(chained.equals(0), returns(0)),
            # At a stop, the user may have replaced the program's trace function, and so its argument.
            state.set(self._c("PyThreadState_Get")),
            when(state.at(layout.thread_tracer + calling.TRACER_TO_ARGUMENT).differs(owner), returns(0)),
            result.set(chained(owner, frame, what, argument)),
            # An error in a Python trace function removes it.
            when(self._is_ours(state.at(layout.thread_tracer)).equals(0), self._c("hook_state", state)),
            returns(result),
        )

    def _hook_state(self) -> bytes:
        """Puts our trace function in front of a thread's own, or takes it away if tracing is off."""
        layout = self._layout
        state, own, index = local_variables(3)
        chain = ((index << 3) + self.word_address(words.CHAINS)).at()
        is_main = state.at(layout.thread_interp).equals(self._runtime.at(layout.runtime_main_interpreter))
        return function(
            1,
            # Another thread may be filling this state in, without the GIL. `set_specific` comes after that.
            when(state.at(layout.thread_cframe).equals(0), returns(0)),
            own.set(state.at(layout.thread_tracer)),
            when(self._is_ours(own), index.set(own - self.address("chains") >> _CHAIN_SHIFT), own.set(chain)),
            state.at(layout.thread_tracer).set(own),
            index.set(0),
            repeat(
                self._word(words.TRACER).differs(0) & is_main & index.below(words.CHAIN_COUNT),
                when(index.differs(0) & chain.equals(0), chain.set(own)),
                when(
                    chain.equals(own),
                    state.at(layout.thread_tracer).set((index << _CHAIN_SHIFT) + self.address("chains")),
                    index.set(words.CHAIN_COUNT),
                ),
                index.set(index + 1),
            ),
            self._note_tracers(state),
        )

    def _retrace(self) -> bytes:
        """Goes both ways from the caller's state: 3.11 makes a new one the head before it links it in."""
        state, following = Local(0), self._layout.thread_next
        walks = (
            when(
                value(1),
                state.set(self._c("PyThreadState_Get")),
                repeat(state, self._c("hook_state", state), state.set(state.at(link))),
            )
            for link in (following, following + calling.NEXT_TO_PREVIOUS)
        )
        return function(0, *walks)

    def _set_trace(self) -> bytes:
        """Takes the place of PyEval_SetTrace, which coverage and other tools call."""
        tracer, argument, state = local_variables(3)
        return function(
            2,
            state.set(self._c("PyThreadState_Get")),
            when(
                self._c("_PyEval_SetTrace", state, tracer, argument).as_int(),
                self._c("_PyErr_WriteUnraisableMsg", b"in PyEval_SetTrace", 0),
            ),
            self._c("hook_state", state),
        )

    def _set_specific(self) -> bytes:
        """Takes the interpreter's calls of pthread_setspecific, by which each thread notes its new state."""
        key, state = local_variables(2)
        is_state = key.as_int().equals(self._runtime.at(self._layout.runtime_thread_key, 4))
        return function(
            2,
            when(is_state & state.differs(0), self._c("hook_state", state)),
            returns(self._c("pthread_setspecific", key, state)),
        )
