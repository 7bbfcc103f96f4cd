// Native ways to hang, to be merely slow, and to crash. Python calls them through ctypes.
#include <Python.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>

static std::mutex first, second;
static std::atomic<int> arrived;
static std::atomic<bool> done;

static void meet() {
    ++arrived;
    while (arrived < 2) usleep(1000);
}

static void take(std::mutex &one, std::mutex &other) {
    std::lock_guard<std::mutex> outer(one);
    meet();
    std::lock_guard<std::mutex> inner(other);  // @inner
}

static void work_in_python() {
    PyGILState_STATE state = PyGILState_Ensure();  // @ensure
    done = true;
    PyGILState_Release(state);
}

struct CallsPythonAtItsEnd {
    ~CallsPythonAtItsEnd() {
        while (!done) usleep(1000);
        PyGILState_Release(PyGILState_Ensure());  // @late
    }
};

template <class Table> static long look_up(Table *table) {
    return table->size();
}

// At -O2, a bound function is inlined into such a template.
namespace pybind11 {
template <class Value> Value dispatch(volatile Value *value) { return *value; }
}

static void crash_on(PyObject *object) { *static_cast<PyObject *volatile *>(nullptr) = object; }

extern "C" {

void forwards() { take(first, second); }

void backwards() { take(second, first); }

void lock_first() { first.lock(); }

void join_with_gil() {
    std::thread(work_in_python).join();  // @join
}

void spin_with_gil() {
    std::thread(work_in_python).detach();
    while (!done) {
    }
}

void poll_with_gil() {
    std::thread(work_in_python).detach();
    while (!done) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

void wait_with_gil() {
    std::promise<void> result;
    std::thread([&] { work_in_python(), result.set_value(); }).detach();
    result.get_future().get();
}

// Nothing changes but a vector register.
__attribute__((optimize("O2"))) double add_with_gil() {
    std::thread(work_in_python).detach();
    double sum = 0;
    while (sum < 1e18) sum += 1.5;
    return sum;
}

void count_naps_with_gil() {
    std::thread(work_in_python).detach();
    for (int turn = 0; turn < 1000000; ++turn) usleep(1000);
}

long compute_with_gil() {
    std::thread(work_in_python).detach();
    long sum = 0;
    while (!done) sum += sum / 3 % 7 + 1;
    return sum;
}

int parallel_sum() {
    int sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
    for (int index = 0; index < 100; ++index) sum += index;
    return sum;
}

// Waits for standard input, and counts how often the wait fails. With no timeout it sleeps, and with a short
// one it is in and out of the kernel all the time.
int count_interruptions(int timeout, int unwindable) {
    int poller = epoll_create1(0), failures = 0;
    epoll_event event{EPOLLIN, {}};
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    // Where this frame ends is then known only from the frame pointer, which /proc does not tell.
    if (!unwindable) memset(alloca(timeout + 4096), 0, timeout + 4096);
    for (int ready = 0; ready <= 0; failures += ready < 0) ready = epoll_wait(poller, &event, 1, timeout);  // @poll
    return failures;
}

void allocate_without_gil() {
    Py_BEGIN_ALLOW_THREADS;
    PyErr_SetString(PyExc_ValueError, "no GIL");  // @no_gil
    Py_END_ALLOW_THREADS;
}

void start_late_caller() {
    std::thread([] { CallsPythonAtItsEnd object; }).detach();
}

void release_late_caller() {
    done = true;
    for (;;) pause();
}

// The block goes to the allocator's free list, whose link takes the place of the count.
void use_after_free() {
    PyObject *kept[64];
    for (auto &each : kept) each = PyBytes_FromStringAndSize(nullptr, 200);
    PyObject *victim = kept[40];
    Py_DECREF(kept[41]);
    Py_DECREF(kept[39]);
    Py_DECREF(victim);
    void (*volatile method)(PyObject *) = crash_on;
    method(victim);
}

void drop_reference(PyObject *object) { Py_DECREF(object); }

long crash_in_binding() { return pybind11::dispatch<long>(nullptr); }

long use_null_table() { return look_up<std::map<std::string, std::string>>(nullptr); }
}
