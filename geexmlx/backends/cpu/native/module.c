/* The Python face of the C decoder. Every size is checked here, so nothing below needs to. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "bandwidth.h"
#include "decoder.h"
#include "sampler.h"

#define MAX_DIMENSION (1 << 20)
#define MAX_LAYERS 1024
#define MAX_HEADS 1024
#define MAX_BATCH 4096
#define MAX_POSITION (1 << 21)

/* Buffers borrowed from Python objects, released together. */
typedef struct {
    Py_buffer *views;
    Py_ssize_t count, capacity;
} Loans;

static bool begin_loans(Loans *loans, Py_ssize_t capacity) {
    *loans = (Loans){calloc(capacity, sizeof(Py_buffer)), 0, capacity};
    return loans->views || PyErr_NoMemory();
}

static void end_loans(Loans *loans) {
    while (loans->count) PyBuffer_Release(&loans->views[--loans->count]);
    free(loans->views);
    loans->views = NULL;
}

static bool require(bool condition, const char *message) {
    if (!condition) PyErr_SetString(PyExc_ValueError, message);
    return condition;
}

/* Points `*out` at exactly `count` items of `size` bytes, aligned to that size. */
static bool borrow(Loans *loans, void *out, PyObject *object, size_t count, size_t size,
                   int flags) {
    if (!require(loans->count < loans->capacity, "too many buffers")) return false;
    Py_buffer *view = &loans->views[loans->count];
    if (PyObject_GetBuffer(object, view, flags)) return false;
    loans->count++;
    memcpy(out, &view->buf, sizeof view->buf);
    return require((size_t)view->len == count * size, "a buffer has the wrong size") &&
           require((uintptr_t)view->buf % size == 0, "a buffer is not aligned");
}

static bool borrow_optional(Loans *loans, void *out, PyObject *object, size_t count, size_t size) {
    return object == Py_None || borrow(loans, out, object, count, size, PyBUF_SIMPLE);
}

static bool is_tuple(PyObject *object) {
    return require(PyTuple_Check(object), "expected a tuple");
}
static bool within(Py_ssize_t value, Py_ssize_t low, Py_ssize_t high) {
    return low <= value && value <= high;
}

/* ---- Building a decoder ---- */

typedef struct {
    PyObject_HEAD
    Decoder decoder;
    Loans weights;
    bool busy;
} DecoderObject;

static bool read_config(Config *c, PyObject *fields) {
    return is_tuple(fields) &&
           PyArg_ParseTuple(fields, "iiiiiiiipppif", &c->layers, &c->hidden, &c->ffn, &c->heads,
                            &c->kv_heads, &c->head_dim, &c->vocabulary, &c->rotary, &c->interleaved,
                            &c->chatglm1, &c->tied, &c->resident, &c->eps) &&
           require(within(c->layers, 0, MAX_LAYERS) && within(c->hidden, 1, MAX_DIMENSION) &&
                       within(c->ffn, 1, MAX_DIMENSION) &&
                       within(c->vocabulary, 1, MAX_DIMENSION) && within(c->heads, 1, MAX_HEADS) &&
                       within(c->head_dim, 2, MAX_HEADS) && within(c->kv_heads, 1, c->heads) &&
                       c->heads % c->kv_heads == 0 && within(c->rotary, 2, c->head_dim) &&
                       c->rotary % 2 == 0,
                   "the sizes are out of range") &&
           require(!c->chatglm1 || (c->kv_heads == c->heads && 2 * c->rotary == c->head_dim),
                   "the sizes do not fit ChatGLM-6B");
}

static bool read_linear(Loans *loans, Linear *linear, PyObject *fields, int rows, int cols) {
    PyObject *weight, *scales, *biases, *bias;
    Matrix *m = &linear->matrix;
    int bf16;
    if (!is_tuple(fields) || !PyArg_ParseTuple(fields, "OOOOiip", &weight, &scales, &biases, &bias,
                                               &m->bits, &m->group, &bf16))
        return false;
    m->rows = rows, m->cols = cols, m->bf16 = bf16;
    if (m->bits != 16) {
        bool known =
            (m->bits == 4 || m->bits == 8) && (m->group == 32 || m->group == 64 || m->group == 128);
        if (!require(known && cols % m->group == 0, "unsupported bits or group size")) return false;
        size_t bytes = sizeof(uint16_t) * rows * (cols / m->group);
        if (!borrow(loans, &m->scales, scales, bytes, 1, PyBUF_SIMPLE) ||
            !borrow(loans, &m->biases, biases, bytes, 1, PyBUF_SIMPLE))
            return false;
    }
    return borrow(loans, &m->weight, weight, rows * row_bytes(m), 1, PyBUF_SIMPLE) &&
           borrow_optional(loans, &linear->bias, bias, rows, sizeof(float));
}

static bool read_norm(Loans *loans, Norm *norm, PyObject *fields, const Config *c) {
    PyObject *weight, *bias;
    return is_tuple(fields) && PyArg_ParseTuple(fields, "OO", &weight, &bias) &&
           borrow(loans, &norm->weight, weight, c->hidden, sizeof(float), PyBUF_SIMPLE) &&
           (!c->chatglm1 ||
            borrow(loans, &norm->bias, bias, c->hidden, sizeof(float), PyBUF_SIMPLE));
}

static bool read_layer(Loans *loans, Layer *layer, PyObject *fields, const Config *c) {
    PyObject *attention_norm, *mlp_norm, *q, *k, *v, *o, *gate, *up, *down;
    int q_dim = c->heads * c->head_dim, kv_dim = c->kv_heads * c->head_dim;
    return is_tuple(fields) &&
           PyArg_ParseTuple(fields, "OOOOOOOOO", &attention_norm, &mlp_norm, &q, &k, &v, &o, &gate,
                            &up, &down) &&
           read_norm(loans, &layer->attention_norm, attention_norm, c) &&
           read_norm(loans, &layer->mlp_norm, mlp_norm, c) &&
           read_linear(loans, &layer->q, q, q_dim, c->hidden) &&
           read_linear(loans, &layer->k, k, kv_dim, c->hidden) &&
           read_linear(loans, &layer->v, v, kv_dim, c->hidden) &&
           read_linear(loans, &layer->o, o, c->hidden, q_dim) &&
           (c->chatglm1 || read_linear(loans, &layer->gate, gate, c->ffn, c->hidden)) &&
           read_linear(loans, &layer->up, up, c->ffn, c->hidden) &&
           read_linear(loans, &layer->down, down, c->hidden, c->ffn);
}

static bool read_weights(DecoderObject *self, PyObject *fields) {
    PyObject *frequencies, *embedding, *layers, *norm, *head;
    const Config *c = &self->decoder.config;
    Weights *w = &self->decoder.weights;
    Loans *loans = &self->weights;
    if (!is_tuple(fields) ||
        !PyArg_ParseTuple(fields, "OOO!OO", &frequencies, &embedding, &PyList_Type, &layers, &norm,
                          &head) ||
        !require(PyList_Size(layers) == c->layers, "wrong number of layers") ||
        !begin_loans(loans, 32 * (c->layers + 1)))
        return false;
    if (!(w->layers = calloc(c->layers + 1, sizeof(Layer)))) return PyErr_NoMemory();
    for (int i = 0; i < c->layers; i++)
        if (!read_layer(loans, &w->layers[i], PyList_GetItem(layers, i), c)) return false;
    return borrow(loans, &w->frequencies, frequencies, c->rotary / 2, sizeof(float),
                  PyBUF_SIMPLE) &&
           read_linear(loans, &w->embedding, embedding, c->vocabulary, c->hidden) &&
           read_norm(loans, &w->norm, norm, c) &&
           read_linear(loans, &w->head, head, c->vocabulary, c->hidden);
}

static bool start_threads(Decoder *d, const char *kernels_name) {
    const Kernels *usable[MAX_KERNEL_SETS + 1];
    usable_kernels(usable);
    for (const Kernels **k = usable; *k; k++)
        if (!strcmp((*k)->name, kernels_name)) d->kernels = *k;
    if (!require(d->kernels, "this processor cannot run those kernels") ||
        !require(within(d->threads, 1, MAX_THREADS), "the thread count is out of range"))
        return false;
    return (d->pool = build_pool(d->threads)) || PyErr_NoMemory();
}

static PyObject *decoder_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    PyObject *config, *weights;
    const char *kernels_name;
    DecoderObject *self = (DecoderObject *)PyType_GenericAlloc(type, 0);
    if (self && !(PyArg_ParseTuple(args, "OOsi", &config, &weights, &kernels_name,
                                   &self->decoder.threads) &&
                  read_config(&self->decoder.config, config) && read_weights(self, weights) &&
                  start_threads(&self->decoder, kernels_name)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void decoder_dealloc(PyObject *object) {
    DecoderObject *self = (DecoderObject *)object;
    PyTypeObject *type = Py_TYPE(object);
    free_pool(self->decoder.pool);
    free_scratch(&self->decoder.scratch);
    free(self->decoder.weights.layers);
    end_loans(&self->weights);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* ---- Running it ---- */

/* How to pick a token from each row of logits. */
typedef struct {
    Sampling sampling;
    const double *draws;   /* [outputs], or NULL to pick nothing */
    const uint8_t **masks; /* [outputs], each [vocabulary] or NULL */
    Choice *choices;
    float *weights;
    Candidate *candidates;
} Picking;

static bool read_batch(Loans *loans, Batch *b, uint16_t **pages, const Config *c, PyObject *tokens,
                       PyObject *page_list, PyObject *hidden, PyObject *logits) {
    if (!require(within(b->count, 1, MAX_BATCH) && within(b->offset, 0, MAX_POSITION) &&
                     within(b->outputs, 0, b->count) &&
                     within(b->prompt_length, 0, b->offset + b->count) &&
                     PyList_Size(page_list) == ceil_div(b->offset + b->count, PAGE_TOKENS),
                 "the batch does not fit the cache") ||
        !borrow(loans, &b->tokens, tokens, b->count, sizeof(int32_t), PyBUF_SIMPLE) ||
        !borrow_optional(loans, &b->hidden, hidden, (size_t)b->count * c->hidden, sizeof(float)) ||
        (b->outputs && !borrow(loans, &b->logits, logits, (size_t)b->outputs * c->vocabulary,
                               sizeof(float), PyBUF_WRITABLE)))
        return false;
    for (int i = 0; i < b->count; i++)
        if (!require(within(b->tokens[i], 0, c->vocabulary - 1), "a token is out of range"))
            return false;
    for (Py_ssize_t i = 0; c->layers && i < PyList_Size(page_list); i++)
        if (!borrow(loans, &pages[i], PyList_GetItem(page_list, i),
                    page_bytes(c) / sizeof(uint16_t), sizeof(uint16_t), PyBUF_WRITABLE))
            return false;
    return true;
}

static bool read_picking(Loans *loans, Picking *p, PyObject *fields, int outputs, int vocabulary) {
    PyObject *draws, *masks;
    Sampling *s = &p->sampling;
    if (fields == Py_None) return true;
    if (!is_tuple(fields) ||
        !PyArg_ParseTuple(fields, "fifOO!", &s->temperature, &s->top_k, &s->top_p, &draws,
                          &PyList_Type, &masks) ||
        !require(outputs > 0 && PyList_Size(masks) == outputs, "expected one mask an output") ||
        !borrow(loans, &p->draws, draws, outputs, sizeof(double), PyBUF_SIMPLE))
        return false;
    p->masks = calloc(outputs, sizeof *p->masks);
    p->choices = malloc(outputs * sizeof *p->choices);
    p->weights = malloc(vocabulary * sizeof *p->weights);
    p->candidates = malloc(vocabulary * sizeof *p->candidates);
    if (!p->masks || !p->choices || !p->weights || !p->candidates) return PyErr_NoMemory();
    for (int i = 0; i < outputs; i++)
        if (!borrow_optional(loans, &p->masks[i], PyList_GetItem(masks, i), vocabulary, 1))
            return false;
    return true;
}

static PyObject *run(DecoderObject *self, const Batch *batch, const Picking *p) {
    Decoder *d = &self->decoder;
    const int vocabulary = d->config.vocabulary, picks = p->draws ? batch->outputs : 0;
    if (!require(!self->busy, "the decoder is running on another thread")) return NULL;
    if (!reserve_scratch(d, batch)) return PyErr_NoMemory();

    self->busy = true;
    Py_BEGIN_ALLOW_THREADS
        (d->config.chatglm1 ? forward_chatglm1 : forward_llama)(d, batch);
        for (int i = 0; i < picks; i++)
            p->choices[i] =
                choose(d->kernels, batch->logits + (size_t)i * vocabulary, vocabulary, p->masks[i],
                       p->sampling, p->draws[i], p->weights, p->candidates);
    Py_END_ALLOW_THREADS
    self->busy = false;

    PyObject *result = PyList_New(picks);
    for (int i = 0; result && i < picks; i++) {
        PyObject *choice = Py_BuildValue("if", p->choices[i].token, p->choices[i].logprob);
        if (!choice || PyList_SetItem(result, i, choice)) Py_CLEAR(result);
    }
    return result;
}

static PyObject *decoder_forward(PyObject *object, PyObject *args) {
    DecoderObject *self = (DecoderObject *)object;
    const Config *c = &self->decoder.config;
    PyObject *tokens, *hidden, *page_list, *logits, *picking_fields, *result = NULL;
    Batch batch = {0};
    if (!PyArg_ParseTuple(args, "OOO!i(ii)iOO", &tokens, &hidden, &PyList_Type, &page_list,
                          &batch.offset, &batch.prompt_length, &batch.mask_position, &batch.outputs,
                          &logits, &picking_fields))
        return NULL;
    Py_ssize_t count = PyObject_Length(tokens), page_count = PyList_Size(page_list);
    if (count < 0) return NULL;
    batch.count = count > MAX_BATCH ? 0 : (int)count;

    Loans loans = {0};
    Picking picking = {0};
    uint16_t **pages = calloc(page_count + 1, sizeof *pages);
    batch.pages = pages;
    if ((pages || PyErr_NoMemory()) && begin_loans(&loans, page_count + batch.count + 4) &&
        read_batch(&loans, &batch, pages, c, tokens, page_list, hidden, logits) &&
        read_picking(&loans, &picking, picking_fields, batch.outputs, c->vocabulary))
        result = run(self, &batch, &picking);

    free(picking.masks), free(picking.choices), free(picking.weights), free(picking.candidates);
    free(pages);
    end_loans(&loans);
    return result;
}

static PyObject *decoder_page_bytes(PyObject *object, PyObject *unused) {
    (void)unused;
    return PyLong_FromSize_t(page_bytes(&((DecoderObject *)object)->decoder.config));
}

/* ---- The module ---- */

static PyObject *kernel_names(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    const Kernels *usable[MAX_KERNEL_SETS + 1];
    usable_kernels(usable);
    PyObject *names = PyList_New(0);
    for (const Kernels **k = usable; names && *k; k++) {
        PyObject *name = PyUnicode_FromString((*k)->name);
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *read_buffer(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer view;
    int threads;
    if (!PyArg_ParseTuple(args, "y*i", &view, &threads)) return NULL;
    Pool *pool = within(threads, 1, MAX_THREADS) ? build_pool(threads) : NULL;
    size_t bytes = pool ? read_through(pool, view.buf, view.len) : 0;
    free_pool(pool);
    PyBuffer_Release(&view);
    return pool ? PyLong_FromSize_t(bytes) : PyErr_NoMemory();
}

static PyMethodDef decoder_methods[] = {
    {"forward", decoder_forward, METH_VARARGS, "Runs a batch of tokens; see _native.pyi."},
    {"page_bytes", decoder_page_bytes, METH_NOARGS, "The size of one page of the KV cache."},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot decoder_slots[] = {{Py_tp_new, decoder_new},
                                      {Py_tp_dealloc, decoder_dealloc},
                                      {Py_tp_methods, decoder_methods},
                                      {0, NULL}};

static PyType_Spec decoder_spec = {"geexmlx.backends.cpu._native.Decoder", sizeof(DecoderObject), 0,
                                   Py_TPFLAGS_DEFAULT, decoder_slots};

static PyMethodDef module_methods[] = {
    {"kernel_names", kernel_names, METH_NOARGS, "The kernels that run here, fastest first."},
    {"read_through", read_buffer, METH_VARARGS, "Reads a buffer, and returns the bytes read."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1,
                                 .m_methods = module_methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&decoder_spec);
    if (module && (!type || PyModule_AddObjectRef(module, "Decoder", type) ||
                   PyModule_AddIntConstant(module, "PAGE_TOKENS", PAGE_TOKENS) ||
                   PyModule_AddIntConstant(module, "MAX_THREADS", MAX_THREADS)))
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
