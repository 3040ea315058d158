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

/* The file behind `object`, if it is a view of a MappedFile from weights.py. Pages of any other
 * memory could not be read again once they were given back. */
MappedFile mapped_file_of(PyObject *object) {
    PyObject *owner = PyMemoryView_Check(object) ? PyObject_GetAttrString(object, "obj") : NULL;
    PyObject *descriptor = owner ? PyObject_GetAttrString(owner, "descriptor") : NULL;
    MappedFile file = {NULL, -1};
    Py_buffer whole;
    if (descriptor && !PyObject_GetBuffer(owner, &whole, PyBUF_SIMPLE)) {
        file.descriptor = (int)PyLong_AsLong(descriptor);
        if (whole.readonly && file.descriptor >= 0) file.base = whole.buf;
        PyBuffer_Release(&whole);
    }
    Py_XDECREF(descriptor);
    Py_XDECREF(owner);
    PyErr_Clear();
    return file;
}
