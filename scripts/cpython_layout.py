"""Measure CPython's struct offsets by compiling against its headers.

Usage: cpython_layout.py PYTHON...

Prints, for each interpreter, the fields that differ from the one before it, in the form of the tables in
dap_proxy/cpython/layout.py.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

# For each field: from which minor version on it is which "struct member", or C expression after "=".
# None means that the field is gone.
FIELDS: dict[str, dict[int, str | None]] = {
    "shift": {10: "=sizeof(PyObject) - 16"},
    "runtime_initialized": {10: "_PyRuntimeState initialized"},
    "runtime_finalizing": {10: "_PyRuntimeState _finalizing"},
    "runtime_interpreters": {10: "_PyRuntimeState interpreters.head"},
    "runtime_main_interpreter": {10: "_PyRuntimeState interpreters.main"},
    "runtime_main_thread": {10: "_PyRuntimeState main_thread"},
    "runtime_gil": {10: "_PyRuntimeState ceval.gil", 12: None},
    "runtime_current_thread": {10: "_PyRuntimeState gilstate.tstate_current", 12: None},
    "runtime_thread_key": {10: "_PyRuntimeState gilstate.autoTSSkey._key", 12: None},
    "interp_next": {10: "PyInterpreterState next"},
    "interp_threads": {10: "PyInterpreterState tstate_head", 11: "PyInterpreterState threads.head"},
    "interp_collecting": {10: "PyInterpreterState gc.collecting"},
    "interp_gil": {12: "PyInterpreterState ceval.gil"},
    "interp_eval_breaker": {10: "PyInterpreterState ceval.eval_breaker", 13: None},
    "interp_drop_request": {10: "PyInterpreterState ceval.gil_drop_request", 13: None},
    "gil_holder": {10: "Gil last_holder"},
    "gil_locked": {10: "Gil locked"},
    "gil_cond": {10: "Gil cond"},
    "gil_size": {10: "=sizeof(Gil)"},
    "thread_next": {10: "PyThreadState next"},
    "thread_interp": {10: "PyThreadState interp"},
    "thread_ident": {10: "PyThreadState thread_id"},
    "thread_tid": {11: "PyThreadState native_thread_id"},
    "thread_frame": {10: "PyThreadState frame", 11: None, 13: "PyThreadState current_frame"},
    "thread_cframe": {10: "PyThreadState cframe", 13: None},
    "thread_eval_breaker": {13: "PyThreadState eval_breaker"},
    "thread_use_count": {10: "PyThreadState gilstate_counter", 12: None},
    "thread_base_frame": {15: "PyThreadState base_frame"},
    "thread_recursion": {
        10: "PyThreadState recursion_depth",
        11: "PyThreadState recursion_remaining",
        12: "PyThreadState py_recursion_remaining",
    },
    "thread_tracing": {10: "PyThreadState tracing"},
    "thread_profiler": {10: "PyThreadState c_profilefunc", 12: None},
    "thread_tracer": {10: "PyThreadState c_tracefunc", 12: None},
    "frame_object_data": {11: "PyFrameObject f_frame", 13: None},
    "frame_object_line": {10: "PyFrameObject f_lineno", 12: None},
    "cframe_previous": {10: "CFrame previous", 11: "_PyCFrame previous", 13: None},
    "cframe_frame": {11: "_PyCFrame current_frame", 13: None},
    "frame_previous": {10: "Frame f_back", 11: "Frame previous"},
    "frame_code": {10: "Frame f_code", 13: "Frame f_executable"},
    "frame_globals": {10: "Frame f_globals"},
    "frame_locals": {10: "Frame f_locals"},
    "frame_instruction": {10: "Frame f_lasti", 11: "Frame prev_instr", 13: "Frame instr_ptr"},
    "frame_owner": {11: "Frame owner"},
    "frame_variables": {10: "Frame f_localsplus", 11: "Frame localsplus"},
    "code_flags": {10: "PyCodeObject co_flags"},
    "code_first_line": {10: "PyCodeObject co_firstlineno"},
    "code_filename": {10: "PyCodeObject co_filename"},
    "code_name": {10: "PyCodeObject co_name"},
    "code_qualname": {10: "PyCodeObject co_name", 11: "PyCodeObject co_qualname"},
    "code_line_table": {10: "PyCodeObject co_linetable"},
    "code_names": {10: "PyCodeObject co_varnames", 11: "PyCodeObject co_localsplusnames"},
    "code_bytecode": {10: "PyCodeObject co_code", 11: None},
    "code_kinds": {11: "PyCodeObject co_localspluskinds"},
    "code_cell_names": {10: "PyCodeObject co_cellvars", 11: None},
    "code_free_names": {10: "PyCodeObject co_freevars", 11: None},
    "code_first_traceable": {11: "PyCodeObject _co_firsttraceable"},
    "code_instructions": {11: "PyCodeObject co_code_adaptive"},
    "type_name": {10: "PyTypeObject tp_name"},
    "type_basic_size": {10: "PyTypeObject tp_basicsize"},
    "type_item_size": {10: "PyTypeObject tp_itemsize"},
    "type_flags": {10: "PyTypeObject tp_flags"},
    "type_members": {10: "PyTypeObject tp_members"},
    "type_base": {10: "PyTypeObject tp_base"},
    "type_dict": {10: "PyTypeObject tp_dict"},
    "type_dict_offset": {10: "PyTypeObject tp_dictoffset"},
    "type_qualname": {10: "PyHeapTypeObject ht_qualname"},
    "type_shared_keys": {10: "PyHeapTypeObject ht_cached_keys"},
    "str_ascii_data": {10: "=sizeof(PyASCIIObject)"},
    "str_compact_data": {10: "=sizeof(PyCompactUnicodeObject)"},
    "tuple_items": {10: "PyTupleObject ob_item"},
    "dict_keys": {10: "PyDictObject ma_keys"},
    "dict_values": {10: "PyDictObject ma_values"},
    "function_qualname": {10: "PyFunctionObject func_qualname"},
    "exception_args": {10: "PyBaseExceptionObject args"},
    "debug_interp_next": {13: "_Py_DebugOffsets interpreter_state.next"},
    "debug_interp_threads": {13: "_Py_DebugOffsets interpreter_state.threads_head"},
    "debug_interp_gc": {13: "_Py_DebugOffsets interpreter_state.gc"},
    "debug_gc_collecting": {13: "_Py_DebugOffsets gc.collecting"},
    "debug_thread_frame": {13: "_Py_DebugOffsets thread_state.current_frame"},
    "debug_thread_ident": {13: "_Py_DebugOffsets thread_state.thread_id"},
    "debug_thread_tid": {13: "_Py_DebugOffsets thread_state.native_thread_id"},
}
# Only a free-threaded build has these.
FREE_THREADED: dict[str, dict[int, str | None]] = {
    "runtime_world_lock": {14: "_PyRuntimeState stoptheworld_mutex"},
    "runtime_world": {14: "_PyRuntimeState stoptheworld"},
    "interp_world": {14: "PyInterpreterState stoptheworld"},
    "thread_status": {14: "PyThreadState state"},
    "thread_critical_section": {14: "PyThreadState critical_section"},
    "frame_copy": {14: "Frame tlbc_index"},
    "code_copies": {14: "PyCodeObject co_tlbc"},
}

_PROLOGUE = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
typedef struct _gil_runtime_state Gil;
#if PY_MINOR_VERSION == 10
typedef PyFrameObject Frame;
#else
#include <internal/pycore_frame.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
typedef _PyInterpreterFrame Frame;
#endif
"""
_QUESTION = (
    "import json, sys, sysconfig; "
    "print(json.dumps([sys.version_info[1], sysconfig.get_path('include'), 't' in sys.abiflags]))"
)


def _expression(history: dict[int, str | None], minor: int) -> str | None:
    source = history.get(max((since for since in history if since <= minor), default=0))
    if source is None:
        return None
    return source[1:] if source.startswith("=") else "offsetof({}, {})".format(*source.split())


def measure(python: Path, machine: str = "") -> dict[str, int]:
    """The offset of every field in that interpreter, or -1 where it has no such field.

    With a `machine` such as aarch64, as if it had been built for that, by a cross compiler and QEMU.
    """
    minor, include, is_free = json.loads(subprocess.check_output([python, "-c", _QUESTION]))
    fields = FIELDS | {name: history if is_free else {} for name, history in FREE_THREADED.items()}
    prints = [
        f'printf("%ld\\n", (long)({_expression(history, minor) or -1}));' for history in fields.values()
    ]
    source = _PROLOGUE + "int main(void) {\n" + "\n".join(prints) + "\n}\n"
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe")
        compiler = [f"{machine}-linux-gnu-gcc", "-static"] if machine else ["gcc"]
        subprocess.run(
            [*compiler, "-w", f"-I{include}", "-xc", "-", "-o", probe], input=source.encode(), check=True
        )
        numbers = subprocess.check_output([f"qemu-{machine}", probe] if machine else [probe]).split()
        return dict(zip(fields, map(int, numbers), strict=True))


def main() -> None:
    before: dict[str, int] = {}
    for python in sys.argv[1:]:
        offsets = measure(Path(python))
        print(f"# {python}")
        print(", ".join(f"{name}={value}" for name, value in offsets.items() if before.get(name) != value))
        before = offsets


if __name__ == "__main__":
    main()
