// A program that embeds Python: through the C API, with -DPYBIND11, or with -DLIBPYTHON="path" by dlopen.
#if defined(PYBIND11)
#include <pybind11/embed.h>
#elif defined(LIBPYTHON)
#include <dlfcn.h>
#else
#include <Python.h>
#endif

#include <cstdio>
#include <string>

extern "C" long host_scale(long value) {
    long scaled = value * 3;  // @scale
    return scaled;
}

#if defined(PYBIND11)
void run(const char* script) {
    pybind11::scoped_interpreter interpreter;
    pybind11::eval_file(script);
    pybind11::object plugin = pybind11::globals()["plugin"];
    long result = plugin(7).cast<long>();  // @pybind11_call
    std::printf("host got %ld\n", result);
}
#else
#if defined(LIBPYTHON)
#define API(result, name) reinterpret_cast<result (*)(...)>(dlsym(RTLD_DEFAULT, #name))
using PyObject = void;
#else
#define API(result, name) name
#endif

void run(const char* script) {
#if defined(LIBPYTHON)
    dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL);
#endif
    API(void, Py_Initialize)();
    API(int, PyRun_SimpleFileExFlags)(std::fopen(script, "r"), script, 1, nullptr);
    PyObject* module = API(PyObject*, PyImport_AddModule)("__main__");
    PyObject* plugin = API(PyObject*, PyObject_GetAttrString)(module, "plugin");
    auto call = API(PyObject*, PyObject_CallFunction);
    PyObject* result = call(plugin, "l", 7L);  // @call
    std::printf("host got %ld\n", API(long, PyLong_AsLong)(result));
    API(int, Py_FinalizeEx)();
}
#endif

int main(int argc, char** argv) {
    int rounds = argc > 2 ? std::stoi(argv[2]) : 1;  // @main
    for (int round = 0; round < rounds; round++) {
        run(argv[1]);  // @run
    }
    return 4;
}
