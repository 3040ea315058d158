/* RoPE, the paged fp16 KV cache, and attention over it.
 *
 * A page holds, for each layer and KV head, keys as [PAGE_TOKENS / PANEL][head_dim][PANEL] and then
 * values as [head_dim / PANEL, rounded up][PAGE_TOKENS][PANEL]. Both products thus read whole cache
 * lines in order, once for all the queries that share the KV head. Each page gives a partial
 * softmax; merging them in page order makes the result independent of how the work was split.
 */
#include <math.h>
#include <string.h>

#include "decoder.h"

#define ROUND_PAGES 256 /* tokens x pages attended at a time, which bounds the partials */

static int value_dim(const Config *c) { return ceil_div(c->head_dim, PANEL) * PANEL; }
static size_t head_halves(const Config *c) {
    return (size_t)PAGE_TOKENS * (c->head_dim + value_dim(c));
}
static int partial_size(const Config *c) { return value_dim(c) + 2; } /* then the max and the sum */

size_t page_bytes(const Config *c) {
    return sizeof(uint16_t) * c->layers * c->kv_heads * head_halves(c);
}

static uint16_t *keys_of(const Config *c, uint16_t *page, int layer, int kv_head) {
    return page + ((size_t)layer * c->kv_heads + kv_head) * head_halves(c);
}

static int visible_to(const Batch *batch, int token) {
    return max_int(batch->offset + token + 1, batch->prompt_length);
}

static int pages_seen(const Batch *batch, int token) {
    return ceil_div(visible_to(batch, token), PAGE_TOKENS);
}

static int tokens_a_round(const Batch *batch) {
    return min_int(batch->count, max_int(1, ROUND_PAGES / pages_seen(batch, batch->count - 1)));
}

size_t partial_floats(const Config *c, const Batch *batch) {
    size_t queries = (size_t)tokens_a_round(batch) * c->heads;
    return queries * pages_seen(batch, batch->count - 1) * partial_size(c);
}

void set_turns(float *turns, const Decoder *d, int position) {
    int pairs = d->config.rotary / 2;
    for (int i = 0; i < pairs; i++) {
        float angle = (float)position * d->weights.frequencies[i];
        turns[i] = cosf(angle);
        turns[pairs + i] = sinf(angle);
    }
}

static inline void rotate_pairs(float *restrict a, float *restrict b, int step,
                                const float *restrict turns, int pairs) {
    for (int i = 0; i < pairs; i++) {
        float first = a[i * step], second = b[i * step];
        a[i * step] = first * turns[i] - second * turns[pairs + i];
        b[i * step] = first * turns[pairs + i] + second * turns[i];
    }
}

void rotate(float *x, const float *turns, int rotary, bool interleaved) {
    if (interleaved) rotate_pairs(x, x + 1, 2, turns, rotary / 2);
    else rotate_pairs(x, x + rotary / 2, 1, turns, rotary / 2);
}

/* Stores a token's rotated key and value, and files its scaled queries under their KV heads. */
void cache_token(Decoder *d, const Batch *batch, int layer, int token) {
    const Config *c = &d->config;
    const Scratch *s = &d->scratch;
    const int dim = c->head_dim, group_dim = c->heads / c->kv_heads * dim;
    const int position = batch->offset + token, slot = position % PAGE_TOKENS;
    const float scale = 1 / sqrtf((float)dim);

    for (int head = 0; head < c->kv_heads; head++) {
        size_t at = (size_t)token * c->kv_heads + head;
        uint16_t *keys = keys_of(c, batch->pages[position / PAGE_TOKENS], layer, head);
        uint16_t *key = keys + slot / PANEL * dim * PANEL + slot % PANEL;
        uint16_t *value = keys + PAGE_TOKENS * dim + slot * PANEL;
        for (int first = 0; first < dim; first += PANEL) {
            uint16_t halves[PANEL];
            int n = min_int(PANEL, dim - first);
            d->kernels->to_half(halves, s->k + at * dim + first, n);
            for (int i = 0; i < n; i++) key[(first + i) * PANEL] = halves[i];
            d->kernels->to_half(value + first * PAGE_TOKENS, s->v + at * dim + first, n);
        }
        float *queries = s->queries + ((size_t)head * batch->count + token) * group_dim;
        for (int i = 0; i < group_dim; i++) queries[i] = s->q[at * group_dim + i] * scale;
    }
}

/* Some consecutive tokens of a batch. A KV head's queries are numbered token by token. */
typedef struct {
    Decoder *d;
    const Batch *batch;
    int layer, first_token;
    int ratio;   /* query heads to a KV head */
    int queries; /* of one KV head */
    int pages;
} Round;

static float *partial_of(const Round *r, int kv_head, int page, int query) {
    size_t index = ((size_t)kv_head * r->pages + page) * r->queries + query;
    return r->d->scratch.partials + index * partial_size(&r->d->config);
}

static int slots_seen(const Round *r, int page, int query) {
    int visible = visible_to(r->batch, r->first_token + query / r->ratio);
    return min_int(max_int(visible - page * PAGE_TOKENS, 0), PAGE_TOKENS);
}

static void attend_page(const Round *r, int kv_head, int page, int first, int count) {
    const Config *c = &r->d->config;
    const Kernels *kernels = r->d->kernels;
    const int dim = c->head_dim, size = partial_size(c);
    const int slots = slots_seen(r, page, first + count - 1);
    if (slots == 0) return;
    const uint16_t *keys = keys_of(c, r->batch->pages[page], r->layer, kv_head);
    const uint16_t *values = keys + PAGE_TOKENS * dim;
    size_t query = ((size_t)kv_head * r->batch->count + r->first_token) * r->ratio + first;
    const float *queries = r->d->scratch.queries + query * dim;
    float *partials = partial_of(r, kv_head, page, first);

    _Alignas(64) float scores[MAX_QUERIES][PAGE_TOKENS];
    for (int slot = 0; slot < slots; slot += PANEL)
        kernels->combine(&scores[0][slot], PAGE_TOKENS, queries, dim, count, keys + slot * dim,
                         dim);
    for (int i = 0; i < count; i++) {
        int seen = slots_seen(r, page, first + i);
        Softmax total = kernels->softmax(scores[i], seen, 1);
        memset(scores[i] + seen, 0, (slots - seen) * sizeof(float));
        partials[i * size + size - 2] = total.max;
        partials[i * size + size - 1] = total.sum;
    }
    for (int channel = 0; channel < dim; channel += PANEL)
        kernels->combine(partials + channel, size, &scores[0][0], PAGE_TOKENS, count,
                         values + channel * PAGE_TOKENS, slots);
}

static void attend_pages(void *job, int first, int last, int thread) {
    (void)thread;
    const Round *r = job;
    int tiles = ceil_div(r->queries, MAX_QUERIES);
    for (int item = first; item < last; item++) {
        int query = item % tiles * MAX_QUERIES, page = item / tiles % r->pages;
        attend_page(r, item / tiles / r->pages, page, query,
                    min_int(MAX_QUERIES, r->queries - query));
    }
}

static void merge_pages(void *job, int first, int last, int thread) {
    (void)thread;
    const Round *r = job;
    const Config *c = &r->d->config;
    const int dim = c->head_dim, size = partial_size(c);
    for (int item = first; item < last; item++) {
        int token = item / c->heads, head = item % c->heads;
        int kv_head = head / r->ratio, query = token * r->ratio + head % r->ratio;
        int pages = pages_seen(r->batch, r->first_token + token);
        float *restrict out =
            r->d->scratch.attended + ((size_t)r->first_token * c->heads + item) * dim;

        float max = -INFINITY, sum = 0;
        for (int page = 0; page < pages; page++) {
            float page_max = partial_of(r, kv_head, page, query)[size - 2];
            max = page_max > max ? page_max : max;
        }
        memset(out, 0, dim * sizeof(float));
        for (int page = 0; page < pages; page++) {
            const float *restrict partial = partial_of(r, kv_head, page, query);
            float weight = expf(partial[size - 2] - max);
            sum += weight * partial[size - 1];
            for (int i = 0; i < dim; i++) out[i] += weight * partial[i];
        }
        float inverse = 1 / sum;
        for (int i = 0; i < dim; i++) out[i] *= inverse;
    }
}

/* scratch.attended = attention of scratch.queries over the cache. */
void attend(Decoder *d, const Batch *batch, int layer) {
    const Config *c = &d->config;
    const int ratio = c->heads / c->kv_heads, step = tokens_a_round(batch);
    for (int first = 0; first < batch->count; first += step) {
        int tokens = min_int(step, batch->count - first);
        Round r = {
            d, batch, layer, first, ratio, tokens * ratio, pages_seen(batch, first + tokens - 1)};
        int items = c->kv_heads * r.pages * ceil_div(r.queries, MAX_QUERIES);
        run_parallel(d->pool, attend_pages, &r, items, 1);
        run_parallel(d->pool, merge_pages, &r, tokens * c->heads, max_int(1, 128 / r.pages));
    }
}
