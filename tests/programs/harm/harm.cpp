// What a step must not disturb: threads, signal state, forked children and vector registers.
#include <Python.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

static volatile long sink;

static long triple(long value) {
    long result = value * 3;  // @triple
    return result;
}

static PyObject* work(PyObject*, PyObject* argument) {
    long value = PyLong_AsLong(argument);  // @work
    long result = triple(value);           // @work_call
    return PyLong_FromLong(result);
}

static std::vector<std::thread>* workers;
static std::atomic<int> started, faults;
static std::atomic<bool> stopping;

static bool segv_is_blocked() {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, SIGSEGV);
}

static void churn() {
    bool blocked = segv_is_blocked();
    ++started;
    for (long round = 0; !stopping; ++round) {
        faults += triple(round) != round * 3 || segv_is_blocked() != blocked;
        usleep(2000);
    }
}

static void churn_without_signals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    churn();
}

static void churn_in_team() {
#pragma omp parallel num_threads(2)
    churn();
}

static PyObject* start_workers(PyObject*, PyObject*) {
    workers = new std::vector<std::thread>;
    for (auto body : {churn, churn_without_signals, churn_in_team}) workers->emplace_back(body);
    while (started < 4) usleep(1000);
    Py_RETURN_NONE;
}

static PyObject* stop_workers(PyObject*, PyObject*) {
    stopping = true;
    for (auto& worker : *workers) worker.join();
    return PyLong_FromLong(faults);
}

static PyObject* segv_handler(PyObject*, PyObject*) {
    struct sigaction action;
    sigaction(SIGSEGV, nullptr, &action);
    return PyLong_FromVoidPtr(reinterpret_cast<void*>(action.sa_handler));
}

static PyObject* exit_in_children(PyObject*, PyObject*) {
    pthread_atfork(nullptr, nullptr, [] { _exit(triple(4)); });
    Py_RETURN_NONE;
}

static PyObject* spawn(PyObject*, PyObject*) {
    pid_t child = fork();              // @fork
    if (child == 0) _exit(triple(5));  // @forked
    return PyLong_FromLong(child);
}

static PyObject* crash(PyObject*, PyObject*) {
    volatile int* nowhere = nullptr;  // @crash
    *nowhere = 1;                     // @fault
    Py_RETURN_NONE;
}

#ifdef __aarch64__
// Vector 20 carries the first two numbers. With SVE, they go by way of its last lanes and under a predicate.
#define SVE (getauxval(AT_HWCAP) & HWCAP_SVE)
#define LOAD_VECTOR(in)                                                                                     \
    if (SVE) asm volatile(".arch_extension sve; ldr q20, %0; rev z20.d, z20.d; ptrue p7.d" : : "Q"(in)); \
    else asm volatile("ldr q20, %0" : : "Q"(in))
#define STORE_VECTOR(out)                                                                                      \
    if (SVE) asm volatile("mov z21.d, #0; mov z21.d, p7/m, z20.d; rev z21.d, z21.d; str q21, %0" : "+Q"(out)); \
    else asm volatile("str q20, %0" : "+Q"(out))
#define CLOBBER_VECTORS asm volatile("movi v20.2d, #0")
#else
#define AVX __builtin_cpu_supports("avx")
#define LOAD_VECTOR(in)                                      \
    if (AVX) asm volatile("vmovupd %0, %%ymm8" : : "m"(in)); \
    else asm volatile("movupd %0, %%xmm8" : : "m"(in))
#define STORE_VECTOR(out)                                    \
    if (AVX) asm volatile("vmovupd %%ymm8, %0" : "=m"(out)); \
    else asm volatile("movupd %%xmm8, %0" : "+m"(out))
#define CLOBBER_VECTORS                \
    if (AVX) asm volatile("vzeroall"); \
    else asm volatile("xorpd %xmm8, %xmm8")
#endif

// Unoptimised code leaves that register alone, so only a debugger can change it between the two moves.
static PyObject* hold_vector(PyObject*, PyObject*) {
    double in[4] = {1.5, 2.5, 3.5, 4.5}, out[4] = {0, 0, 3.5, 4.5};
    LOAD_VECTOR(in);
    sink = 1;          // @vector_live
    sink = triple(2);  // @vector_call
    STORE_VECTOR(out);
    return Py_BuildValue("(dddd)", out[0], out[1], out[2], out[3]);
}

static PyObject* clobber_vectors(PyObject*, PyObject*) {
    CLOBBER_VECTORS;
    Py_RETURN_TRUE;
}

static PyMethodDef methods[] = {
    {"work", work, METH_O, nullptr},
    {"start_workers", start_workers, METH_NOARGS, nullptr},
    {"stop_workers", stop_workers, METH_NOARGS, nullptr},
    {"segv_handler", segv_handler, METH_NOARGS, nullptr},
    {"exit_in_children", exit_in_children, METH_NOARGS, nullptr},
    {"spawn", spawn, METH_NOARGS, nullptr},
    {"crash", crash, METH_NOARGS, nullptr},
    {"hold_vector", hold_vector, METH_NOARGS, nullptr},
    {"clobber_vectors", clobber_vectors, METH_NOARGS, nullptr},
    {},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "harm", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_harm() { return PyModule_Create(&module); }
