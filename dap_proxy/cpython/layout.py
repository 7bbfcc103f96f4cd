"""Where the fields of CPython's structs lie, for each minor version.

scripts/cpython_layout.py names the C member behind each field and prints these tables. Offsets that are the
same in every version (an object's header, a list's items) stand next to the code that reads them, which adds
`Layout.shift`.
"""

import attrs

from dap_proxy.arch import cpu
from dap_proxy.process.memory import Memory, Unreadable

ABSENT = -1
DEBUG_COOKIE = b"xdebugpy"
# The GIL has two mutexes, which is all that the processor decides here.
_MUTEXES = 2 * cpu.MUTEX_BYTES


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Layout:
    """Byte offsets, named `struct_member`. The `debug_` ones lie in `_Py_DebugOffsets`."""

    minor: int
    # How much later all fields from an object's type on lie, since a free-threaded build has a longer header.
    shift: int = 0
    runtime_initialized: int
    runtime_finalizing: int
    runtime_interpreters: int
    runtime_main_interpreter: int
    runtime_main_thread: int
    runtime_gil: int
    runtime_current_thread: int
    runtime_thread_key: int
    interp_next: int
    interp_threads: int
    interp_collecting: int
    interp_gil: int = ABSENT
    interp_eval_breaker: int
    interp_drop_request: int
    gil_holder: int
    gil_locked: int
    gil_cond: int
    gil_size: int
    thread_next: int
    thread_interp: int
    thread_ident: int
    thread_tid: int = ABSENT
    thread_frame: int
    thread_cframe: int
    thread_eval_breaker: int = ABSENT
    thread_use_count: int
    thread_base_frame: int = ABSENT
    thread_recursion: int
    thread_tracing: int
    thread_profiler: int
    thread_tracer: int
    frame_object_data: int = ABSENT
    frame_object_line: int
    cframe_previous: int
    cframe_frame: int = ABSENT
    frame_previous: int
    frame_code: int
    frame_globals: int
    frame_locals: int
    frame_instruction: int
    frame_owner: int = ABSENT
    frame_variables: int
    code_flags: int
    code_first_line: int
    code_filename: int
    code_name: int
    code_qualname: int
    code_line_table: int
    code_names: int
    code_bytecode: int
    code_kinds: int = ABSENT
    code_cell_names: int
    code_free_names: int
    code_first_traceable: int = ABSENT
    code_instructions: int = ABSENT
    type_name: int
    type_basic_size: int
    type_item_size: int
    type_flags: int
    type_members: int
    type_base: int
    type_dict: int
    type_dict_offset: int
    type_qualname: int
    type_shared_keys: int
    str_ascii_data: int
    str_compact_data: int
    tuple_items: int
    dict_keys: int
    dict_values: int
    function_qualname: int
    exception_args: int
    debug_interp_next: int = ABSENT
    debug_interp_threads: int = ABSENT
    debug_interp_gc: int = ABSENT
    debug_gc_collecting: int = ABSENT
    debug_thread_frame: int = ABSENT
    debug_thread_ident: int = ABSENT
    debug_thread_tid: int = ABSENT
    runtime_world_lock: int = ABSENT
    runtime_world: int = ABSENT
    interp_world: int = ABSENT
    thread_status: int = ABSENT
    thread_critical_section: int = ABSENT
    frame_copy: int = ABSENT
    code_copies: int = ABSENT

    @property
    def is_free_threaded(self) -> bool:
        return bool(self.shift)


# fmt: off
_3_10 = Layout(
    minor=10,
    runtime_initialized=12, runtime_finalizing=16, runtime_interpreters=32, runtime_main_interpreter=40,
    runtime_main_thread=72, runtime_gil=352,
    runtime_current_thread=488 + _MUTEXES, runtime_thread_key=508 + _MUTEXES,
    interp_next=0, interp_threads=8, interp_collecting=816, interp_eval_breaker=68, interp_drop_request=72,
    gil_holder=8, gil_locked=16, gil_cond=32, gil_size=128 + _MUTEXES,
    thread_next=8, thread_interp=16, thread_ident=176, thread_frame=24, thread_cframe=48,
    thread_use_count=160, thread_recursion=32, thread_tracing=44, thread_profiler=56, thread_tracer=64,
    frame_object_line=100,
    cframe_previous=8,
    frame_previous=24, frame_code=32, frame_globals=48, frame_locals=56, frame_instruction=96,
    frame_variables=352,
    code_flags=36, code_first_line=40, code_filename=104, code_name=112, code_qualname=112,
    code_line_table=120, code_names=72, code_bytecode=48, code_cell_names=88, code_free_names=80,
    type_name=24, type_basic_size=32, type_item_size=40, type_flags=168, type_members=240, type_base=256,
    type_dict=264, type_dict_offset=288, type_qualname=864, type_shared_keys=872,
    str_ascii_data=48, str_compact_data=72,
    tuple_items=24,
    dict_keys=32, dict_values=40,
    function_qualname=40,
    exception_args=24,
)
_3_11 = attrs.evolve(
    _3_10, minor=11,
    runtime_initialized=16, runtime_finalizing=24, runtime_interpreters=40, runtime_main_interpreter=48,
    runtime_main_thread=80, runtime_gil=360,
    runtime_current_thread=496 + _MUTEXES, runtime_thread_key=516 + _MUTEXES,
    interp_threads=16, interp_collecting=848, interp_eval_breaker=100, interp_drop_request=104,
    thread_ident=152, thread_tid=160, thread_frame=ABSENT, thread_cframe=56, thread_use_count=136,
    thread_profiler=64, thread_tracer=72,
    frame_object_data=24, frame_object_line=40,
    cframe_previous=16, cframe_frame=8,
    frame_previous=48, frame_globals=8, frame_locals=24, frame_instruction=56, frame_owner=69,
    frame_variables=72,
    code_flags=48, code_first_line=72, code_filename=112, code_name=120, code_qualname=128,
    code_line_table=136, code_names=96, code_kinds=104, code_cell_names=ABSENT, code_free_names=ABSENT,
    code_first_traceable=168,
    code_bytecode=ABSENT, code_instructions=184,
)
_3_12 = attrs.evolve(
    _3_11, minor=12,
    runtime_main_thread=64, runtime_gil=ABSENT, runtime_current_thread=ABSENT, runtime_thread_key=ABSENT,
    interp_threads=72, interp_collecting=312, interp_gil=384, interp_eval_breaker=368,
    interp_drop_request=372,
    thread_ident=136, thread_tid=144, thread_use_count=ABSENT, thread_recursion=28, thread_profiler=ABSENT,
    thread_tracer=ABSENT,
    frame_object_line=ABSENT,
    cframe_previous=8, cframe_frame=0,
    frame_previous=8, frame_code=0, frame_globals=24, frame_locals=40, frame_owner=70,
    code_first_line=68, code_first_traceable=176, code_instructions=192,
    type_qualname=872, type_shared_keys=880,
    str_ascii_data=40, str_compact_data=56,
)
_3_13 = attrs.evolve(
    _3_12, minor=13,
    runtime_initialized=600, runtime_finalizing=608, runtime_interpreters=632, runtime_main_interpreter=640,
    runtime_main_thread=656,
    interp_next=7264, interp_threads=7344, interp_collecting=7600, interp_gil=16, interp_eval_breaker=ABSENT,
    interp_drop_request=ABSENT,
    thread_ident=152, thread_tid=160, thread_frame=72, thread_cframe=ABSENT, thread_eval_breaker=24,
    thread_recursion=44, thread_tracing=60,
    frame_object_data=ABSENT,
    cframe_previous=ABSENT, cframe_frame=ABSENT,
    code_first_traceable=184, code_instructions=200,
    debug_interp_next=64, debug_interp_threads=72, debug_interp_gc=80, debug_gc_collecting=576,
    debug_thread_frame=184, debug_thread_ident=192, debug_thread_tid=200,
)
_3_14 = attrs.evolve(
    _3_13, minor=14,
    runtime_initialized=776, runtime_finalizing=784, runtime_interpreters=808, runtime_main_interpreter=816,
    runtime_main_thread=832,
    interp_next=7272,
    thread_recursion=48,
    frame_owner=74, frame_variables=80,
    code_first_traceable=192, code_instructions=208,
    tuple_items=32,
    debug_interp_gc=88, debug_gc_collecting=656, debug_thread_frame=208, debug_thread_ident=216,
    debug_thread_tid=224,
)
_3_15 = attrs.evolve(
    _3_14, minor=15,
    runtime_initialized=904, runtime_finalizing=912, runtime_interpreters=936, runtime_main_interpreter=944,
    runtime_main_thread=960,
    interp_next=7264, interp_threads=7336, interp_collecting=7512,
    thread_ident=176, thread_tid=184, thread_base_frame=80, thread_recursion=52, thread_tracing=64,
    type_qualname=880, type_shared_keys=888,
    debug_gc_collecting=760, debug_thread_ident=240, debug_thread_tid=248,
)
_3_14T = attrs.evolve(
    _3_14, shift=16,
    runtime_world_lock=10544, runtime_world=10552,
    interp_world=10768 + _MUTEXES,
    gil_holder=16, gil_locked=24, gil_cond=40, gil_size=136 + _MUTEXES,
    thread_status=44, thread_critical_section=176,
    frame_copy=72, frame_owner=78,
    code_flags=64, code_first_line=84, code_filename=128, code_name=136, code_qualname=144,
    code_line_table=152, code_names=112, code_kinds=120, code_first_traceable=208, code_copies=224,
    code_instructions=232,
    type_name=40, type_basic_size=48, type_item_size=56, type_flags=184, type_members=256, type_base=272,
    type_dict=280, type_dict_offset=304, type_qualname=888, type_shared_keys=896,
    str_ascii_data=56, str_compact_data=72,
    tuple_items=48,
    dict_keys=48, dict_values=56,
    function_qualname=56,
    exception_args=40,
)
# fmt: on

LAYOUTS = {(3, layout.minor): layout for layout in (_3_10, _3_11, _3_12, _3_13, _3_14, _3_15)}
FREE_THREADED_LAYOUTS = {(3, layout.minor): layout for layout in (_3_14T,)}
_DEBUG_FREE_THREADED = 16


def layouts_for(memory: Memory, runtime: int) -> dict[tuple[int, int], Layout]:
    """Those of this runtime's kind of build, by version."""
    data = memory.read_some(runtime, _DEBUG_FREE_THREADED + 1)
    return FREE_THREADED_LAYOUTS if data.startswith(DEBUG_COOKIE) and data[-1] else LAYOUTS


def with_published_offsets(layout: Layout, memory: Memory, runtime: int) -> Layout:
    """The layout corrected by `_Py_DebugOffsets`, for the structs that change between micro versions."""
    if layout.debug_interp_next == ABSENT:
        return layout
    try:
        if memory.read(runtime, len(DEBUG_COOKIE)) != DEBUG_COOKIE:
            return layout
        return attrs.evolve(
            layout,
            interp_next=memory.integer(runtime + layout.debug_interp_next, 4),
            interp_threads=memory.integer(runtime + layout.debug_interp_threads, 4),
            interp_collecting=memory.integer(runtime + layout.debug_interp_gc, 4)
            + memory.integer(runtime + layout.debug_gc_collecting, 4),
            thread_frame=memory.integer(runtime + layout.debug_thread_frame, 4),
            thread_ident=memory.integer(runtime + layout.debug_thread_ident, 4),
            thread_tid=memory.integer(runtime + layout.debug_thread_tid, 4),
        )
    except Unreadable:
        return layout
