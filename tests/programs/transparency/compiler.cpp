// Hooks the evaluator as torch.compile does, and lists the files of the frames that it is shown.
#include <Python.h>
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>

static thread_local PyObject* seen = Py_None;

static PyObject* evaluate(PyThreadState* state, _PyInterpreterFrame* frame, int is_thrown) {
    if (seen != Py_None) PyList_Append(seen, frame->f_code->co_filename);
    return _PyEval_EvalFrameDefault(state, frame, is_thrown);
}

static PyObject* set_eval_frame(PyObject*, PyObject* list) {
    PyObject* before = seen;
    seen = Py_NewRef(list);
    _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), list == Py_None ? _PyEval_EvalFrameDefault : evaluate);
    return Py_NewRef(before);
}

static PyMethodDef methods[] = {{"set_eval_frame", set_eval_frame, METH_O, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "compiler", nullptr, 0, methods};

PyMODINIT_FUNC PyInit_compiler() { return PyModule_Create(&definition); }
