/* A model's sizes, weights and scratch, and the steps that both architectures are made of. */
#ifndef GEEX_DECODER_H
#define GEEX_DECODER_H

#include "kernels.h"
#include "mapping.h"
#include "pool.h"
#include "sampler.h"

#define PAGE_TOKENS 128 /* the KV cache is a list of pages, each of this many positions */
#define MAX_ROWS 64
#define MAX_EXPERTS 1024

typedef struct {
    int layers, hidden, ffn, heads, kv_heads, head_dim, vocabulary;
    int rotary;      /* rotated channels in a head; for ChatGLM-6B, in each half of one */
    int interleaved; /* RoPE pairs neighbours, not channels i and i + rotary / 2 */
    int chatglm1;    /* the original ChatGLM-6B architecture */
    int resident;    /* layers past this many leave memory after each use */
    float eps;
    int window;          /* the positions that a token sees, or 0 for all */
    int experts, chosen; /* in a layer, and by each token; 0 and 1 for an ordinary MLP */
    int normalised;      /* the chosen experts' probabilities are scaled to add up to 1 */
} Config;

typedef struct {
    Matrix matrix;
    const float *bias; /* [rows] or NULL */
    MappedFile weight_file, scales_file, biases_file;
} Linear;

typedef struct {
    const float *weight, *bias; /* with a bias it is a LayerNorm; with neither there is no norm */
} Norm;

typedef struct {
    Norm attention_norm, mlp_norm;
    Norm q_norm, k_norm;                   /* Qwen3: of each head */
    Norm attention_out_norm, mlp_out_norm; /* GLM-4-0414: of what is added to the residual */
    Linear q, k, v, o;
    Linear gate, up, down; /* experts lie one below another; with no gate, `up` has a GELU */
    Linear router;
} Layer;

typedef struct {
    const float *frequencies; /* [rotary / 2], radians a position */
    Linear embedding, head;
    Norm norm;
    Layer *layers;
} Weights;

/* One of the experts that a token chose. */
typedef struct {
    int expert;
    int place; /* among the step's routes, once they are sorted by expert */
    float share;
} Route;

/* One allocation, regrown only when a batch needs more than any before it. */
typedef struct {
    char *memory;
    size_t size;
    float *x;            /* [count, hidden]: the residual stream */
    float *normed;       /* [count, hidden]: a sublayer's input */
    float *delta;        /* [count, hidden]: its output */
    float *q, *attended; /* [count, heads * head_dim] */
    float *k, *v;        /* [count, kv_heads * head_dim] */
    float *queries;      /* [kv_heads, count, heads / kv_heads, head_dim] */
    float *gate, *up;    /* [count * chosen, ffn] */
    float *odds;         /* [count, experts] */
    float *routed;       /* [count * chosen, hidden]: the experts' inputs, then their outputs */
    Route *routes;       /* [count, chosen] */
    float *turns;        /* [count, 2, rotary]: cosines then sines, for two position streams */
    float *partials;     /* attention's result for each query and page */
    int8_t *codes;
    Quad *quads;
    char *tiles; /* [threads, tile_bytes] */
    size_t tile_bytes;
} Scratch;

typedef struct {
    Config config;
    Weights weights;
    Linear rough_head; /* the head at 4 bits, if its matrix has a weight */
    Scratch scratch;
    const Kernels *kernels;
    Pool *pool;
    int threads;
} Decoder;

/* Some consecutive tokens of a batch, and the cache that they extend. */
typedef struct {
    int first, count; /* its place in the batch */
    int offset;       /* positions already in the cache */
    uint16_t **pages;
    int prompt_length; /* ChatGLM-6B: every token sees the positions below this */
    int mask_position; /* ChatGLM-6B: where its first position stream stops */
    int outputs;       /* its last tokens, for which logits are wanted */
} Row;

/* The rows of one step. They share each pass over the weights, and nothing else. */
typedef struct {
    const int32_t *tokens; /* [count] */
    const float *hidden;   /* [count, hidden] from earlier layers run elsewhere, or NULL */
    int count;
    Row rows[MAX_ROWS];
    int row_count;
    float *logits; /* [outputs, vocabulary], row by row */
    int outputs;
} Batch;

static inline const Row *row_of(const Batch *batch, int token) {
    const Row *row = batch->rows;
    while (token >= row->first + row->count) row++;
    return row;
}

static inline int position_of(const Row *row, int token) {
    return row->offset + token - row->first;
}

/* scratch.c */
bool reserve_scratch(Decoder *d, const Batch *batch);
void free_scratch(Scratch *scratch);
void keep_outputs(float *values, size_t width, const Batch *batch);

/* linear.c: outs[i] = linears[i](x) for `n` <= 3 layers that share their input [count, cols]. */
void project(Decoder *d, float *const *outs, const Linear *const *linears, int n, const float *x,
             int count);
void project_one(Decoder *d, float *out, const Linear *linear, const float *x, int count);

/* experts.c: scratch.delta = the mixture of each token's experts, given scratch.normed. */
void mix_experts(Decoder *d, const Layer *layer, int count);

/* attention.c */
size_t page_bytes(const Config *c);
size_t partial_floats(const Config *c, const Batch *batch);
void set_turns(float *turns, const Decoder *d, int position);
void rotate(float *x, const float *turns, int rotary, bool interleaved);
void cache_token(Decoder *d, const Batch *batch, int layer, int token);
void attend(Decoder *d, const Batch *batch, int layer);

/* head.c. `states` are [outputs, hidden], `picks` [outputs], and `spare` [vocabulary] of scratch.
 */
bool build_rough_head(Decoder *d);
void free_rough_head(Decoder *d);
void run_head(Decoder *d, const Batch *batch, const float *states, const Pick *picks, float *spare);

/* residency.c */
Matrix read_matrix_row(const Linear *linear, int row, void *buffer);
void embed(Decoder *d, const Batch *batch);
void begin_layer(const Decoder *d, int layer);
void end_layer(const Decoder *d, int layer);

/* llama.c, chatglm1.c. The scratch must be reserved. They return the head's input. */
const float *forward_llama(Decoder *d, const Batch *batch);
const float *forward_chatglm1(Decoder *d, const Batch *batch);

/* What the per-token steps of a forward pass are given. */
typedef struct {
    Decoder *d;
    const Batch *batch;
    int layer;
    const Norm *norm;
    const Norm *delta_norm; /* NULL, or for the sublayer's output before it is added */
} Step;

#endif
