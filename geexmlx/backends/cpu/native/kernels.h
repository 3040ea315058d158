/* The arithmetic of the decoder, as one table of functions for each instruction set.
 *
 * Every kernel computes an output by the same operations in the same order, whatever the number of
 * rows in the batch and however the work is split. That is why threads, prefill chunks, a reused
 * cache and drafting change no bit of the logits.
 */
#ifndef GEEX_KERNELS_H
#define GEEX_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PANEL 32       /* columns in one panel of the KV cache: a 64-byte line of fp16 */
#define MAX_QUERIES 6  /* rows that `combine` takes at once */
#define MAX_TILE 32    /* the largest `tile` of any kernel set */

/* Weights in MLX's layout, straight from the mapped file. No pointer need be aligned. */
typedef struct {
    const uint8_t *weight; /* [rows, cols * bits / 8] */
    const uint8_t *scales; /* [rows, cols / group] halves; NULL at 16 bits */
    const uint8_t *biases; /* likewise: value = scale * code + bias */
    int rows, cols;
    int bits;  /* 4, 8 or 16 */
    int group; /* 32, 64 or 128 */
    bool bf16; /* the halves are bfloat16, not float16 */
} Matrix;

/* One span of int8 activations: the weights' group, or half of a group of 128. */
typedef struct {
    float scale;
    float sum;     /* scale * the sum of the codes, which a group's bias multiplies */
    int32_t start; /* two int16: -8 * the sums of the codes in bytes 0-1 and 2-3 of each word */
} Span;

/* The input of a matrix product. 16-bit weights read `values`; quantised ones read the rest. */
typedef struct {
    const float *values; /* [count, cols] */
    int8_t *codes;       /* [count, cols], within +-127; for 4-bit weights in `nibble_order` */
    Span *spans;         /* [count, cols / span] */
    int count;
} Activations;

typedef struct {
    float max, sum;
} Softmax;

typedef struct {
    const char *name;
    int tile; /* `matmul` is given ranges of rows that start at a multiple of this */

    /* Fills row `row` of x->codes and x->spans, ready for matrices laid out like `m`. */
    void (*quantize)(Activations *x, int row, const Matrix *m);
    /* out[i * m->rows + r] = row r of m . row i of x, for first <= r < last. */
    void (*matmul)(float *out, const Matrix *m, int first, int last, const Activations *x,
                   void *scratch);
    /* out[i][0..PANEL) = sum over d < depth of weights[i][d] * panel[d][0..PANEL), for i < count. */
    void (*combine)(float *out, int out_stride, const float *weights, int weights_stride, int count,
                    const uint16_t *panel, int depth);
    /* x = exp((x - max) * scale), not normalised. */
    Softmax (*softmax)(float *x, int n, float scale);
    void (*rms_norm)(float *out, const float *x, const float *weight, int n, float eps);
    /* gate = silu(gate) * up */
    void (*swiglu)(float *gate, const float *up, int n);
    void (*to_half)(uint16_t *out, const float *x, int n);
} Kernels;

extern const Kernels scalar_kernels, avx2_kernels, avx512_kernels, neon_kernels;

/* The kernel sets that this processor runs, fastest first, ending in NULL. */
#define MAX_KERNEL_SETS 4
void usable_kernels(const Kernels *found[MAX_KERNEL_SETS + 1]);

/* Row `row` of `m` as floats. */
void dequantize_row(float *out, const Matrix *m, int row);

static inline int span_of(const Matrix *m) { return m->group == 32 ? 32 : 64; }

static inline size_t row_bytes(const Matrix *m) { return (size_t)m->cols * m->bits / 8; }

/* Bytes of 64-byte-aligned scratch for one thread: a tile's unpacked codes, scales and biases. */
static inline size_t matmul_scratch_bytes(int cols) {
    return (size_t)MAX_TILE * (cols + 2 * sizeof(float) * (cols / 32));
}

/* Four bytes of 4-bit weights hold elements 0 2 4 6 in their low nibbles and 1 3 5 7 in their high
 * ones. Activations are stored in that order, so the weights need no repacked copy. */
static inline int nibble_order(int i) { return (i & ~7) | (i & 1) << 2 | (i & 7) >> 1; }

static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline int ceil_div(int a, int b) { return (a + b - 1) / b; }

#endif
