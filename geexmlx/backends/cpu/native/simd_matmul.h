/* Matrix products, written once over the vector operations that each kernels_*.c defines.
 *
 * A lane is an output: LANES weight rows are transposed in registers, four activations are
 * broadcast to all lanes, and no sum ever crosses lanes. One row and a thousand therefore take the
 * same steps. Arguments called `bits`, `span` and `count` are constants once inlined.
 */
#define TILE (LANES * TILE_VECTORS)
#define SMALL_BATCH 8 /* above this, unpacking a tile once beats unpacking it in registers */
#define LINE 64

INLINE int32_t word_at(const int8_t *codes) {
    int32_t word;
    memcpy(&word, codes, sizeof word);
    return word;
}

INLINE void quantize_span(int8_t *codes, Span *out, const float *values, int bits, int span) {
    /* As integers, magnitudes order with NaN on top, so a bad value reaches the scale. */
    int32_t magnitude = 0;
    for (int i = 0; i < span; i++)
        magnitude = max_int(magnitude, (int32_t)(bits_of_float(values[i]) & 0x7fffffff));
    float largest = float_from_bits(magnitude), scale = largest / 127;
    Floats inverse = splat(largest > 1e-30f ? 127 / largest : 0);

    int sums[2] = {0, 0};
    for (int i = 0; i < span; i += 32) store_codes(codes + i, sums, values + i, inverse, bits);
    uint32_t start = (uint16_t)(-8 * sums[0]) | (uint32_t)(uint16_t)(-8 * sums[1]) << 16;
    *out = (Span){scale, scale * (sums[0] + sums[1]), (int32_t)start};
}

KERNEL static void quantize(Activations *x, int row, const Matrix *m) {
    size_t at = (size_t)row * m->cols, end = at + m->cols;
    if (span_of(m) == 64)
        for (; at < end; at += 64)
            quantize_span(x->codes + at, x->spans + at / 64, x->values + at, m->bits, 64);
    else
        for (; at < end; at += 32)
            quantize_span(x->codes + at, x->spans + at / 32, x->values + at, m->bits, 32);
}

/* out[g] = the half of group g in each of LANES rows. */
INLINE void transpose_halves(Floats *out, const uint8_t *halves, int groups, bool bf16) {
    if (groups < 8) {
        for (int g = 0; g < groups; g++) {
            float lanes[LANES];
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = half_at(halves, lane * groups + g, bf16);
            out[g] = load(lanes);
        }
        return;
    }
    for (int next = 0; next < groups; next += 8) {
        int g = min_int(next, groups - 8); /* the last step overlaps the one before */
        Words columns[4];
        load_columns(columns, halves + 2 * g, 2 * (size_t)groups);
        UNROLL for (int j = 0; j < 4; j++) widen_pairs(out + g + 2 * j, columns[j], bf16);
    }
}

/* The scales and biases of LANES rows: [groups] scales, then [groups] biases. */
INLINE void load_affine(Floats *affine, const Matrix *m, int row) {
    int groups = m->cols / m->group;
    size_t at = 2 * (size_t)row * groups;
    transpose_halves(affine, m->scales + at, groups, m->bf16);
    transpose_halves(affine + groups, m->biases + at, groups, m->bf16);
}

INLINE Floats add_span(Floats sum, Words dot, Floats scale, Floats bias, const Span *x, int bits) {
    sum = fma_floats(finish_dot(dot, bits), mul(scale, splat(x->scale)), sum);
    return fma_floats(bias, splat(x->sum), sum);
}

/* The dot products may leave out a constant from every code; the bias takes it up. */
INLINE Floats centred_bias(Floats scale, Floats bias, int bits) {
    int centre = bits == 4 ? CENTRE_4 : CENTRE_8;
    return centre ? fma_floats(scale, splat((float)centre), bias) : bias;
}

/* Asks for the part of the `rows` rows from `row` that corresponds to span `s`. Memory is then read
 * in order, a tile ahead, while the arithmetic walks across rows. A prefetch never faults. */
INLINE void prefetch_span(const Matrix *m, int row, int rows, int s, int bits, int span) {
    int bytes = rows * span * bits / 8;
    uintptr_t weight = (uintptr_t)m->weight + row * row_bytes(m) + (size_t)s * bytes;
    UNROLL for (int at = 0; at < bytes; at += LINE) __builtin_prefetch((void *)(weight + at), 0, 2);
    if (s * rows * 2 % LINE == 0) {
        size_t at = 2 * ((size_t)row * (m->cols / m->group) + (size_t)s * rows);
        __builtin_prefetch((void *)((uintptr_t)m->scales + at), 0, 2);
        __builtin_prefetch((void *)((uintptr_t)m->biases + at), 0, 2);
    }
}

/* Matvec and small batches: LANES rows of weights go from memory through registers, once. */
INLINE void stream_rows(float *out, const Matrix *m, int row, const Activations *x, Floats *affine,
                        int bits, int span, int count) {
    const Matrix matrix = *m;
    const int cols = matrix.cols, spans = cols / span, groups = cols / matrix.group;
    const int shift = matrix.group > span;
    const size_t stride = row_bytes(&matrix);
    const uint8_t *weight = matrix.weight + row * stride;
    const int8_t *codes = x->codes;
    load_affine(affine, &matrix, row);

    Floats sums[SMALL_BATCH];
    UNROLL for (int i = 0; i < count; i++) sums[i] = splat(0);
    for (int s = 0; s < spans; s++) {
        prefetch_span(&matrix, row + LANES, LANES, s, bits, span);
        Words dots[SMALL_BATCH];
        UNROLL for (int i = 0; i < count; i++) dots[i] = start_dot(&x->spans[i * spans + s], bits);
        UNROLL for (int step = 0; step < span * bits / 128; step++, weight += 16) {
            Words columns[4];
            load_columns(columns, weight, stride);
            UNROLL for (int j = 0; j < 32 / bits; j++, codes += 4) {
                Words w = unpack(columns, j, bits);
                UNROLL for (int i = 0; i < count; i++)
                    dots[i] = dot4(dots[i], w, splat_word(word_at(codes + i * cols)), bits);
            }
        }
        Floats scale = affine[s >> shift];
        Floats bias = centred_bias(scale, affine[groups + (s >> shift)], bits);
        UNROLL for (int i = 0; i < count; i++)
            sums[i] = add_span(sums[i], dots[i], scale, bias, &x->spans[i * spans + s], bits);
    }
    UNROLL for (int i = 0; i < count; i++) store(out + (size_t)i * matrix.rows + row, sums[i]);
}

/* GEMM, first half: TILE rows become bytes in cache, as [cols / 4][TILE_VECTORS] vectors. */
INLINE void unpack_tile(Words *tile, Floats *affine, const Matrix *m, int row, int bits) {
    const size_t stride = row_bytes(m);
    const int groups = m->cols / m->group;
    for (int v = 0; v < TILE_VECTORS; v++, row += LANES, affine += 2 * groups) {
        load_affine(affine, m, row);
        for (int g = 0; g < groups; g++)
            affine[groups + g] = centred_bias(affine[g], affine[groups + g], bits);
        const uint8_t *weight = m->weight + row * stride;
        Words *to = tile + v;
        for (size_t at = 0; at < stride; at += 16) {
            Words columns[4];
            load_columns(columns, weight + at, stride);
            UNROLL for (int j = 0; j < 32 / bits; j++, to += TILE_VECTORS)
                *to = unpack(columns, j, bits);
        }
    }
}

/* GEMM, second half: the unpacked tile times `count` rows of activations from `first`. */
INLINE void multiply_tile(float *out, const Matrix *m, int row, const Activations *x, int first,
                          const Words *tile, const Floats *affine, int bits, int span, int count) {
    const int cols = m->cols, spans = cols / span, groups = cols / m->group;
    const int shift = m->group > span;
    const int8_t *codes = x->codes + (size_t)first * cols;
    const Span *x_spans = x->spans + (size_t)first * spans;

    Floats sums[TILE_BATCH][TILE_VECTORS];
    UNROLL for (int i = 0; i < count; i++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[i][v] = splat(0);
    for (int s = 0; s < spans; s++) {
        if (first == 0) prefetch_span(m, row + TILE, TILE, s, bits, span);
        Words dots[TILE_BATCH][TILE_VECTORS];
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                dots[i][v] = start_dot(&x_spans[i * spans + s], bits);
        UNROLL for (int step = 0; step < span / 4; step++, codes += 4, tile += TILE_VECTORS)
            UNROLL for (int i = 0; i < count; i++) {
                Words four = splat_word(word_at(codes + i * cols));
                UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                    dots[i][v] = dot4(dots[i][v], tile[v], four, bits);
            }
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const Floats *scale = affine + 2 * v * groups + (s >> shift);
            UNROLL for (int i = 0; i < count; i++)
                sums[i][v] = add_span(sums[i][v], dots[i][v], scale[0], scale[groups],
                                      &x_spans[i * spans + s], bits);
        }
    }
    UNROLL for (int i = 0; i < count; i++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            store(out + (size_t)(first + i) * m->rows + row + v * LANES, sums[i][v]);
}

INLINE void gemm(float *out, const Matrix *m, int first, int last, const Activations *x,
                 void *scratch, int bits, int span) {
    Words *tile = scratch;
    Floats *affine = (Floats *)((char *)scratch + (size_t)TILE * m->cols);
    for (int row = first; row < last; row += TILE) {
        unpack_tile(tile, affine, m, row, bits);
        int i = 0;
        for (; i + TILE_BATCH <= x->count; i += TILE_BATCH)
            multiply_tile(out, m, row, x, i, tile, affine, bits, span, TILE_BATCH);
        for (; i + 2 <= x->count; i += 2)
            multiply_tile(out, m, row, x, i, tile, affine, bits, span, 2);
        if (i < x->count) multiply_tile(out, m, row, x, i, tile, affine, bits, span, 1);
    }
}

INLINE void matmul_quantized(float *out, const Matrix *m, int first, int last, const Activations *x,
                             void *scratch, int bits, int span) {
#define STREAM(count)                                                \
    case count:                                                      \
        for (int row = first; row < last; row += LANES)              \
            stream_rows(out, m, row, x, scratch, bits, span, count); \
        break
    switch (x->count) {
        STREAM(1); STREAM(2); STREAM(3); STREAM(4); STREAM(5); STREAM(6); STREAM(7); STREAM(8);
    default:
        gemm(out, m, first, last, x, scratch, bits, span);
    }
#undef STREAM
}

/* Unquantised weights: four rows times `count` rows of float activations, lanes along the row. */
INLINE void multiply_halves(float *out, const Matrix *m, int row, const float *values, bool bf16,
                            int count) {
    const int cols = m->cols, whole = cols / LANES * LANES;
    const uint8_t *weight = m->weight + row * row_bytes(m);
    Floats sums[4][3];
    UNROLL for (int r = 0; r < 4; r++) UNROLL for (int i = 0; i < count; i++) sums[r][i] = splat(0);
    for (int c = 0; c < whole; c += LANES)
        UNROLL for (int r = 0; r < 4; r++) {
            Floats w = load_halves(weight + 2 * ((size_t)r * cols + c), bf16);
            UNROLL for (int i = 0; i < count; i++)
                sums[r][i] = fma_floats(w, load(values + i * cols + c), sums[r][i]);
        }
    UNROLL for (int r = 0; r < 4; r++)
        UNROLL for (int i = 0; i < count; i++) {
            float sum = sum_lanes(sums[r][i]);
            for (int c = whole; c < cols; c++)
                sum += half_at(weight, (size_t)r * cols + c, bf16) * values[i * cols + c];
            out[(size_t)i * m->rows + row + r] = sum;
        }
}

INLINE void matmul_halves(float *out, const Matrix *m, int first, int last, const Activations *x,
                          bool bf16) {
    for (int row = first; row < last; row += 4) {
        size_t i = 0;
        for (; i + 3 <= (size_t)x->count; i += 3)
            multiply_halves(out + i * m->rows, m, row, x->values + i * m->cols, bf16, 3);
        for (; i < (size_t)x->count; i++)
            multiply_halves(out + i * m->rows, m, row, x->values + i * m->cols, bf16, 1);
    }
}

KERNEL static void matmul(float *out, const Matrix *m, int first, int last, const Activations *x,
                          void *scratch) {
    int tiled = first + (last - first) / TILE * TILE, span = span_of(m);
    if (m->bits == 16 && m->bf16) matmul_halves(out, m, first, tiled, x, true);
    else if (m->bits == 16) matmul_halves(out, m, first, tiled, x, false);
    else if (m->bits == 4 && span == 64) matmul_quantized(out, m, first, tiled, x, scratch, 4, 64);
    else if (m->bits == 4) matmul_quantized(out, m, first, tiled, x, scratch, 4, 32);
    else if (span == 64) matmul_quantized(out, m, first, tiled, x, scratch, 8, 64);
    else matmul_quantized(out, m, first, tiled, x, scratch, 8, 32);
    scalar_kernels.matmul(out, m, tiled, last, x, scratch);
}
