/* The forward pass of CodeGeeX2, ChatGLM2 and later, Llama and Qwen2. */
#include <string.h>

#include "decoder.h"

#define TOKEN_GRAIN 2

/* x += delta; normed = rms_norm(x) */
static void add_and_norm(void *job, int first, int last, int thread) {
    (void)thread;
    const Step *step = job;
    const Scratch *s = &step->d->scratch;
    const size_t hidden = step->d->config.hidden;
    for (size_t at = first * hidden; at < last * hidden; at += hidden) {
        for (size_t i = at; i < at + hidden; i++) s->x[i] += s->delta[i];
        step->d->kernels->rms_norm(s->normed + at, s->x + at, step->norm->weight, (int)hidden,
                                   step->d->config.eps);
    }
}

static void rotate_and_cache(void *job, int first, int last, int thread) {
    (void)thread;
    const Step *step = job;
    const Config *c = &step->d->config;
    const Scratch *s = &step->d->scratch;
    for (size_t token = first; token < (size_t)last; token++) {
        float *turns = s->turns + token * c->rotary;
        if (step->layer == 0)
            set_turns(turns, step->d, position_of(row_of(step->batch, (int)token), (int)token));
        for (int head = 0; head < c->heads; head++)
            rotate(s->q + (token * c->heads + head) * c->head_dim, turns, c->rotary,
                   c->interleaved);
        for (int head = 0; head < c->kv_heads; head++)
            rotate(s->k + (token * c->kv_heads + head) * c->head_dim, turns, c->rotary,
                   c->interleaved);
        cache_token(step->d, step->batch, step->layer, (int)token);
    }
}

static void activate(void *job, int first, int last, int thread) {
    (void)thread;
    const Decoder *d = job;
    const size_t ffn = d->config.ffn;
    for (size_t at = first * ffn; at < last * ffn; at += ffn)
        d->kernels->swiglu(d->scratch.gate + at, d->scratch.up + at, (int)ffn);
}

static void run_layer(Decoder *d, const Batch *batch, int index) {
    const Layer *layer = &d->weights.layers[index];
    const Scratch *s = &d->scratch;
    const Config *c = &d->config;
    int count = batch->count;
    Step step = {d, batch, index, &layer->attention_norm};

    run_parallel(d->pool, add_and_norm, &step, count, TOKEN_GRAIN);
    project(d, (float *[]){s->q, s->k, s->v}, (const Linear *[]){&layer->q, &layer->k, &layer->v},
            3, s->normed, count);
    run_parallel(d->pool, rotate_and_cache, &step, count, TOKEN_GRAIN);
    attend(d, batch, index);
    if (index == c->layers - 1) { /* the other tokens were wanted only for their cache */
        if (!(count = batch->outputs)) return;
        keep_outputs(s->attended, (size_t)c->heads * c->head_dim, batch);
        keep_outputs(s->x, c->hidden, batch);
    }
    project_one(d, s->delta, &layer->o, s->attended, count);

    step.norm = &layer->mlp_norm;
    run_parallel(d->pool, add_and_norm, &step, count, TOKEN_GRAIN);
    project(d, (float *[]){s->gate, s->up}, (const Linear *[]){&layer->gate, &layer->up}, 2,
            s->normed, count);
    run_parallel(d->pool, activate, d, count, 1);
    project_one(d, s->delta, &layer->down, s->gate, count);
}

void forward_llama(Decoder *d, const Batch *batch) {
    const Scratch *s = &d->scratch;
    const size_t hidden = d->config.hidden;
    embed(d, batch);
    memset(s->delta, 0, batch->count * hidden * sizeof(float));
    for (int layer = 0; layer < d->config.layers; layer++) {
        begin_layer(d, layer);
        run_layer(d, batch, layer);
        end_layer(d, layer);
    }
    if (!batch->outputs) return;

    if (!d->config.layers) keep_outputs(s->x, hidden, batch);
    add_and_norm(&(Step){d, batch, 0, &d->weights.norm}, 0, batch->outputs, 0);
    project_one(d, batch->logits, &d->weights.head, s->normed, batch->outputs);
}
