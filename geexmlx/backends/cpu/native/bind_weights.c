/* A model's sizes and weights, from the tuples that weights.py makes. */
#include "bindings.h"

#define MAX_DIMENSION (1 << 20)
#define MAX_LAYERS 1024
#define MAX_HEADS 1024

bool read_config(Config *c, PyObject *fields) {
    return is_tuple(fields) &&
           PyArg_ParseTuple(fields, "iiiiiiiippifiiip", &c->layers, &c->hidden, &c->ffn, &c->heads,
                            &c->kv_heads, &c->head_dim, &c->vocabulary, &c->rotary, &c->interleaved,
                            &c->chatglm1, &c->resident, &c->eps, &c->window, &c->experts,
                            &c->chosen, &c->normalised) &&
           require(within(c->layers, 0, MAX_LAYERS) && within(c->hidden, 1, MAX_DIMENSION) &&
                       within(c->ffn, 1, MAX_DIMENSION) &&
                       within(c->vocabulary, 1, MAX_DIMENSION) && within(c->heads, 1, MAX_HEADS) &&
                       within(c->head_dim, 2, MAX_HEADS) && within(c->kv_heads, 1, c->heads) &&
                       c->heads % c->kv_heads == 0 && within(c->rotary, 2, c->head_dim) &&
                       c->rotary % 2 == 0 && c->window >= 0 && within(c->experts, 0, MAX_EXPERTS) &&
                       within(c->chosen, 1, max_int(c->experts, 1)),
                   "the sizes are out of range") &&
           require(!c->chatglm1 || (c->kv_heads == c->heads && 2 * c->rotary == c->head_dim &&
                                    !c->experts && !c->window),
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
    linear->weight_file = mapped_file_of(weight);
    linear->scales_file = mapped_file_of(scales);
    linear->biases_file = mapped_file_of(biases);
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
           borrow_optional(loans, &norm->bias, bias, c->hidden, sizeof(float)) &&
           require(norm->bias || !c->chatglm1, "a norm lacks its bias");
}

static bool read_norms(Loans *loans, Layer *layer, PyObject *fields, const Config *c) {
    PyObject *attention, *mlp, *q, *k, *attention_out, *mlp_out;
    const size_t size = sizeof(float);
    return is_tuple(fields) &&
           PyArg_ParseTuple(fields, "OOOOOO", &attention, &mlp, &q, &k, &attention_out, &mlp_out) &&
           read_norm(loans, &layer->attention_norm, attention, c) &&
           read_norm(loans, &layer->mlp_norm, mlp, c) &&
           borrow_optional(loans, &layer->q_norm.weight, q, c->head_dim, size) &&
           borrow_optional(loans, &layer->k_norm.weight, k, c->head_dim, size) &&
           borrow_optional(loans, &layer->attention_out_norm.weight, attention_out, c->hidden,
                           size) &&
           borrow_optional(loans, &layer->mlp_out_norm.weight, mlp_out, c->hidden, size);
}

static bool read_layer(Loans *loans, Layer *layer, PyObject *fields, const Config *c) {
    PyObject *norms, *q, *k, *v, *o, *gate, *up, *down, *router;
    const int q_dim = c->heads * c->head_dim, kv_dim = c->kv_heads * c->head_dim;
    const int stacked = max_int(c->experts, 1);
    return is_tuple(fields) &&
           PyArg_ParseTuple(fields, "OOOOOOOOO", &norms, &q, &k, &v, &o, &gate, &up, &down,
                            &router) &&
           read_norms(loans, layer, norms, c) &&
           read_linear(loans, &layer->q, q, q_dim, c->hidden) &&
           read_linear(loans, &layer->k, k, kv_dim, c->hidden) &&
           read_linear(loans, &layer->v, v, kv_dim, c->hidden) &&
           read_linear(loans, &layer->o, o, c->hidden, q_dim) &&
           ((gate == Py_None && !c->experts) ||
            read_linear(loans, &layer->gate, gate, stacked * c->ffn, c->hidden)) &&
           read_linear(loans, &layer->up, up, stacked * c->ffn, c->hidden) &&
           read_linear(loans, &layer->down, down, stacked * c->hidden, c->ffn) &&
           (!c->experts || read_linear(loans, &layer->router, router, c->experts, c->hidden));
}

bool read_weights(Loans *loans, Weights *w, PyObject *fields, const Config *c) {
    PyObject *frequencies, *embedding, *layers, *norm, *head;
    if (!is_tuple(fields) ||
        !PyArg_ParseTuple(fields, "OOO!OO", &frequencies, &embedding, &PyList_Type, &layers, &norm,
                          &head) ||
        !require(PyList_Size(layers) == c->layers, "wrong number of layers") ||
        !begin_loans(loans, 40 * (c->layers + 1)))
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
