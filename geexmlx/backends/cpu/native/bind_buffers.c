/* Memory that belongs to Python objects. */
#include "bindings.h"

bool begin_loans(Loans *loans, Py_ssize_t capacity) {
    *loans = (Loans){calloc(capacity, sizeof(Py_buffer)), 0, capacity};
    return loans->views || PyErr_NoMemory();
}

void end_loans(Loans *loans) {
    while (loans->count) PyBuffer_Release(&loans->views[--loans->count]);
    free(loans->views);
    loans->views = NULL;
}

/* Points `*out` at exactly `count` items of `size` bytes, aligned to that size. */
bool borrow(Loans *loans, void *out, PyObject *object, size_t count, size_t size, int flags) {
    if (!require(loans->count < loans->capacity, "too many buffers")) return false;
    Py_buffer *view = &loans->views[loans->count];
    if (PyObject_GetBuffer(object, view, flags)) return false;
    loans->count++;
    memcpy(out, &view->buf, sizeof view->buf);
    return require((size_t)view->len == count * size, "a buffer has the wrong size") &&
           require((uintptr_t)view->buf % size == 0, "a buffer is not aligned");
}

bool borrow_optional(Loans *loans, void *out, PyObject *object, size_t count, size_t size) {
    return object == Py_None || borrow(loans, out, object, count, size, PyBUF_SIMPLE);
}

/* Whether `object` is a view of a read-only mmap, whose pages the system can always read again. */
bool is_mapped_file(PyObject *object) {
    PyObject *module = PyImport_ImportModule("mmap");
    PyObject *type = module ? PyObject_GetAttrString(module, "mmap") : NULL;
    PyObject *owner =
        type && PyMemoryView_Check(object) ? PyObject_GetAttrString(object, "obj") : NULL;
    Py_buffer whole;
    bool is_mapped = false;
    if (owner && (PyObject *)Py_TYPE(owner) == type &&
        !PyObject_GetBuffer(owner, &whole, PyBUF_SIMPLE)) {
        is_mapped = whole.readonly;
        PyBuffer_Release(&whole);
    }
    Py_XDECREF(owner);
    Py_XDECREF(type);
    Py_XDECREF(module);
    PyErr_Clear();
    return is_mapped;
}
