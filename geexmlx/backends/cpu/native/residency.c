/* Which parts of the mapped file stay in memory. Pages that are given back return from the page
 * cache or the disk when next read, so these calls change speed and memory, never a result. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "decoder.h"

static void advise(const uint8_t *start, size_t bytes, int advice) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), skew = (uintptr_t)start % page;
    madvise((void *)((uintptr_t)start - skew), bytes + skew, advice);
}

/* Any other memory would come back as zeros, and so would its neighbours in the same pages. */
static void advise_linear(const Linear *linear, int advice) {
    if (!linear->is_mapped) return;
    const Matrix *m = &linear->matrix;
    advise(m->weight, m->rows * row_bytes(m), advice);
    if (m->bits == 16) return;
    size_t halves = sizeof(uint16_t) * m->rows * (m->cols / m->group);
    advise(m->scales, halves, advice);
    advise(m->biases, halves, advice);
}

static void advise_layer(const Decoder *d, int layer, int advice) {
    if (layer < d->config.resident || layer >= d->config.layers) return;
    const Layer *l = &d->weights.layers[layer];
    const Linear *linears[] = {&l->q, &l->k, &l->v, &l->o, &l->router, &l->gate, &l->up, &l->down};
    /* Which experts will be read is not known yet, so none is fetched ahead. */
    const int count = d->config.experts && advice == MADV_WILLNEED ? 5 : 8;
    for (int i = 0; i < count; i++) advise_linear(linears[i], advice);
}

/* The disk reads the next layer while this one is computed. */
void begin_layer(const Decoder *d, int layer) { advise_layer(d, layer + 1, MADV_WILLNEED); }

void end_layer(const Decoder *d, int layer) { advise_layer(d, layer, MADV_DONTNEED); }

/* Fills the residual stream. Embedding rows are read on demand and not kept. */
void embed(Decoder *d, const Batch *batch) {
    const size_t hidden = d->config.hidden;
    if (batch->hidden) {
        memcpy(d->scratch.x, batch->hidden, batch->count * hidden * sizeof(float));
        return;
    }
    for (int i = 0; i < batch->count; i++)
        dequantize_row(d->scratch.x + i * hidden, &d->weights.embedding.matrix, batch->tokens[i]);
    if (!d->config.tied) advise_linear(&d->weights.embedding, MADV_DONTNEED);
}
