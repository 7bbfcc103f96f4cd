// Native ways to hang, to be merely slow, and to crash. Python calls them through ctypes.
#include <Python.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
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

void drop_reference(PyObject *object) { Py_DECREF(object); }

long use_null_table() { return look_up<std::map<std::string, std::string>>(nullptr); }
}
