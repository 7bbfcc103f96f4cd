// An extension that crashes, hangs and overwrites memory.
#include <Python.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <csignal>
#include <cstring>
#include <ctime>
#include <mutex>
#include <stdexcept>
#include <thread>

#ifdef __aarch64__
#define ILLEGAL "udf #0"
#define TRAP "brk #0xf000"
#else
#define ILLEGAL "ud2"
#define TRAP "int3"
#endif

#define FUNCTION(name) static PyObject* name(PyObject*, PyObject* argument)
#define APART __attribute__((noinline))

static volatile long sink;

static void announce(const char* text) { sink = write(1, text, strlen(text)); }

// Crashes

APART static void store(volatile int* target, int value) {
    *target = value;  // @segv
}

FUNCTION(segv) {
    int value = PyLong_AsLong(argument);
    store(reinterpret_cast<int*>(sink + 0x40), value);  // @segv_call
    Py_RETURN_NONE;
}

FUNCTION(bus) {
    int value = PyLong_AsLong(argument);
    char* mapped = static_cast<char*>(mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0));
    mapped[0] = value;  // @bus
    Py_RETURN_NONE;
}

FUNCTION(divide) {
    int value = PyLong_AsLong(argument);
    return PyLong_FromLong(value / sink);  // @divide
}

FUNCTION(illegal) {
    int value = PyLong_AsLong(argument);
    asm volatile(ILLEGAL);  // @illegal
    return PyLong_FromLong(value);
}

FUNCTION(failed_assert) {
    int value = PyLong_AsLong(argument);
    assert(value < 0);  // @failed_assert
    Py_RETURN_NONE;
}

FUNCTION(double_free) {
    int value = PyLong_AsLong(argument);
    void* volatile block = malloc(value + 700);
    free(block);
    free(block);  // @double_free
    Py_RETURN_NONE;
}

FUNCTION(terminate) {
    int value = PyLong_AsLong(argument);
    if (value) throw std::runtime_error("nobody catches this");  // @terminate
    Py_RETURN_NONE;
}

FUNCTION(overrun) {
    int value = PyLong_AsLong(argument);
    int* numbers = new int[value];
    numbers[value] = 1;  // @overrun
    delete[] numbers;
    Py_RETURN_NONE;
}

FUNCTION(trap) {
    asm volatile(TRAP "; nop");  // @trap
    Py_RETURN_NONE;
}

FUNCTION(builtin_trap) {
    sink = 1;                    // @before_trap
    if (sink) {
        __builtin_trap();        // @builtin_trap
    }
    Py_RETURN_NONE;
}

static long descend(long depth) {
    return depth < 0 ? 0 : descend(depth + 1) + 1;  // @descend
}

FUNCTION(overflow) { return PyLong_FromLong(descend(0)); }

// Stacks that are hard to unwind

FUNCTION(null_call) {
    reinterpret_cast<void (*)()>(sink)();  // @null_call
    Py_RETURN_NONE;
}

FUNCTION(in_vdso) {
    time(reinterpret_cast<time_t*>(sink + 8));  // @in_vdso
    Py_RETURN_NONE;
}

static void handler(int number) {
    store(nullptr, number);  // @handler
    sink = 0;
}

APART static void raise_with(int flags) {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);  // @raise
    sink = 0;
}

FUNCTION(in_handler) {
    raise_with(0);  // @in_handler
    Py_RETURN_NONE;
}

APART static void raise_on(void* memory, size_t size) {
    stack_t stack = {memory, 0, size};
    sigaltstack(&stack, nullptr);
    raise_with(SA_ONSTACK);
    sink = 0;
}

FUNCTION(on_lower_stack) {
    raise_on(malloc(1 << 16), 1 << 16);  // @on_lower_stack
    Py_RETURN_NONE;
}

FUNCTION(on_higher_stack) {
    char memory[1 << 16];
    raise_on(memory, sizeof memory);  // @on_higher_stack
    Py_RETURN_NONE;
}

APART static void realigned(int count) {
    alignas(64) volatile int fixed[16] = {};
    volatile int varying[count];
    varying[0] = fixed[0];
    store(nullptr, varying[0]);
    sink = fixed[1];
}

FUNCTION(odd_frames) {
    realigned(PyLong_AsLong(argument));  // @odd_frames
    Py_RETURN_NONE;
}

// Hangs

FUNCTION(spin) {
    announce("ready\n");
    for (long turns = 0;; ++turns) sink = turns;  // @spin
}

static std::mutex mutex;
static std::atomic<bool> is_locked, is_wanted;

FUNCTION(lock_then_gil) {
    PyThreadState* state = PyEval_SaveThread();
    std::lock_guard guard(mutex);
    is_locked = true;
    while (!is_wanted) std::this_thread::yield();
    announce("ready\n");
    PyEval_RestoreThread(state);  // @wants_gil
    Py_RETURN_NONE;
}

FUNCTION(gil_then_lock) {
    PyThreadState* state = PyEval_SaveThread();
    while (!is_locked) std::this_thread::yield();
    PyEval_RestoreThread(state);
    is_wanted = true;
    std::lock_guard guard(mutex);  // @wants_mutex
    Py_RETURN_NONE;
}

// Callbacks on native threads

static void call_back(PyObject* callback, int number) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallFunction(callback, "i", number));  // @call_back
    PyGILState_Release(state);                                 // @called_back
}

FUNCTION(on_threads) {
    PyThreadState* state = PyEval_SaveThread();
    std::thread([&] {
        call_back(argument, 1);
        call_back(argument, 2);
    }).join();
#pragma omp parallel for num_threads(2) schedule(static)
    for (int member = 0; member < 2; ++member)
        if (member) call_back(argument, 3);
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

// An overwritten variable

struct Record {
    char name[8];
    int balance;
    char notes[64];
};
static Record record = {"savings", 100, ""};

FUNCTION(balance) {
    Record* account = &record;
    long result = account->balance;  // @balance
    return PyLong_FromLong(result);  // @balance_return
}

FUNCTION(set_name) {
    const char* text = PyUnicode_AsUTF8(argument);
    memcpy(reinterpret_cast<char*>(&record), text, strlen(text));  // @set_name
    Py_RETURN_NONE;
}

#define METHOD(name) {#name, name, METH_O, nullptr}
static PyMethodDef methods[] = {
    METHOD(segv),          METHOD(bus),           METHOD(divide),     METHOD(illegal),
    METHOD(failed_assert), METHOD(double_free),   METHOD(terminate),  METHOD(overrun),
    METHOD(overflow),      METHOD(null_call),     METHOD(in_vdso),    METHOD(in_handler),
    METHOD(on_lower_stack), METHOD(on_higher_stack), METHOD(odd_frames), METHOD(spin),
    METHOD(lock_then_gil), METHOD(gil_then_lock), METHOD(on_threads), METHOD(balance),
    METHOD(set_name),      METHOD(trap),          METHOD(builtin_trap), {},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "faults", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_faults() { return PyModule_Create(&module); }
