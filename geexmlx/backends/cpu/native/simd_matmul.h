/* Matrix products, written once over the vector operations that each kernels_*.c defines.
 *
 * Three kernels share the work: a matvec, small batches and GEMM. Each finds a span's dot product
 * exactly, in integers, adds span s into float sum s % 4, and ends with (0 + 1) + (2 + 3). So they
 * agree to the bit. Arguments called `bits` and `count` are constants once inlined.
 */
#define BLOCKS (LANES / 4) /* of 16 bytes in a vector */
#define TILE (LANES * TILE_VECTORS)
#define SMALL_BATCH 8 /* above this, unpacking a tile once beats unpacking it in registers */
#define LINE 64
#define AHEAD 2048 /* bytes by which the matvec's prefetch leads */

/* A prefetch never faults, so it may point past the end of the weights. */
INLINE void prefetch(const uint8_t *base, size_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + offset));
}

INLINE void quantize_spans(Activations *x, int row, const Matrix *m, int span) {
    const float *values = x->values + (size_t)row * m->cols;
    int8_t *codes = x->codes + row * code_stride(m->cols);
    Quad *quads = x->quads + (size_t)row * quads_of(m);
    const int bits = m->bits, spans = m->cols / span;
    for (int s = 0; s < spans; s++, values += span, codes += span) {
        /* As integers, magnitudes order with NaN on top, so a bad value reaches the scale. */
        int32_t magnitude = 0;
        for (int i = 0; i < span; i++)
            magnitude = max_int(magnitude, (int32_t)(bits_of_float(values[i]) & 0x7fffffff));
        float largest = float_from_bits(magnitude);
        Floats inverse = splat(largest > 1e-30f ? 127 / largest : 0);
        int sums[2] = {0, 0};
        for (int i = 0; i < span; i += 32) store_codes(codes + i, sums, values + i, inverse, bits);
        set_span(quads, s, largest / 127, sums);
    }
}

KERNEL static void quantize(Activations *x, int row, const Matrix *m) {
    if (span_of(m) == 64) quantize_spans(x, row, m, 64);
    else quantize_spans(x, row, m, 32);
}

/* The dot products may leave a constant out of every code; the bias takes it up. */
INLINE Floats centred_bias(Floats scale, Floats bias, int bits) {
    int centre = bits == 4 ? CENTRE_4 : CENTRE_8;
    return centre ? fma_floats(scale, splat((float)centre), bias) : bias;
}

INLINE Floats add_span(Floats sum, Floats dot, Floats scale, Floats bias, Floats x_scale,
                       Floats x_sum) {
    return fma_floats(bias, x_sum, fma_floats(dot, mul(scale, x_scale), sum));
}

/* ---- The matvec: a lane is one of four spans in one of BLOCKS rows ---- */

/* Adds up the four lanes of each block: lane j of the result's blocks is the total of dots[j]. */
INLINE Words add_across(const Words dots[4], int bits) {
    Words first = add_dots(zip_low32(dots[0], dots[1]), zip_high32(dots[0], dots[1]), bits);
    Words second = add_dots(zip_low32(dots[2], dots[3]), zip_high32(dots[2], dots[3]), bits);
    return add_dots(zip_low64(first, second), zip_high64(first, second), bits);
}

/* Decoding is bound by memory, which is fastest when read in a few distant streams. So the rows
 * taken together lie `gap` apart. A row's last quad may run into the next row, and counts for 0. */
INLINE void matvec(float *out, const Matrix *m, int first, int last, const Activations *x, int bits,
                   int span) {
    const int gap = (last - first) / BLOCKS, quads = quads_of(m), quad_bytes = span * bits / 2;
    const size_t bytes = row_bytes(m), half_bytes = sizeof(uint16_t) * (m->cols / span);
    const size_t stride = gap * bytes, half_stride = gap * half_bytes;
    const bool bf16 = m->bf16;
    for (int row = first; row < first + gap; row++) {
        const uint8_t *weight = m->weight + row * bytes;
        const uint8_t *scales = m->scales + row * half_bytes,
                      *biases = m->biases + row * half_bytes;
        const int8_t *codes = x->codes;
        FOR_UNROLLED (int block = 0; block < BLOCKS; block++)
            for (size_t at = 0; at < half_bytes; at += LINE) {
                prefetch(scales, block * half_stride + at + AHEAD / 4);
                prefetch(biases, block * half_stride + at + AHEAD / 4);
            }

        Floats sums = splat(0);
        for (const Quad *quad = x->quads; quad < x->quads + quads;
             quad++, scales += 8, biases += 8) {
            FOR_UNROLLED (int block = 0; block < BLOCKS; block++)
                FOR_UNROLLED (int at = 0; at < quad_bytes; at += LINE)
                    prefetch(weight, block * stride + at + AHEAD);
            Words dots[4];
            FOR_UNROLLED (int s = 0; s < 4; s++)
                FOR_UNROLLED (int step = 0; step < span * bits / 128; step++, weight += 16) {
                    Words packed = load_blocks(weight, stride);
                    FOR_UNROLLED (int part = 0; part < 8 / bits; part++, codes += 16) {
                        Words w = unpack(packed, part, bits), sixteen = repeat_block(codes);
                        dots[s] = step || part ? dot4(dots[s], w, sixteen, bits)
                                               : first_dot4(w, sixteen, bits);
                    }
                }
            Words dot = add_across(dots, bits);
            if (USES_STARTS && bits == 4) dot = add_dots(dot, repeat_block(quad->starts), bits);
            Floats scale = load_half_blocks(scales, half_stride, bf16);
            Floats bias = centred_bias(scale, load_half_blocks(biases, half_stride, bf16), bits);
            sums = add_span(sums, finish_dot(dot, bits), scale, bias,
                            as_floats(repeat_block(quad->scales)),
                            as_floats(repeat_block(quad->sums)));
        }
        float lanes[BLOCKS][4];
        store(&lanes[0][0], sums);
        FOR_UNROLLED (int block = 0; block < BLOCKS; block++) {
            const float *sum = lanes[block];
            out[row + block * gap] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }
    }
}

/* ---- Batches: a lane is a row, and four activations are broadcast to all lanes ---- */

/* 16 bytes of each of LANES rows, transposed: column j holds every row's j-th four bytes. */
INLINE void load_columns(Words out[4], const uint8_t *p, size_t stride) {
    Words rows[4];
    FOR_UNROLLED (int r = 0; r < 4; r++) rows[r] = load_blocks(p + r * stride, 4 * stride);
    Words low01 = zip_low32(rows[0], rows[1]), high01 = zip_high32(rows[0], rows[1]);
    Words low23 = zip_low32(rows[2], rows[3]), high23 = zip_high32(rows[2], rows[3]);
    out[0] = zip_low64(low01, low23);
    out[1] = zip_high64(low01, low23);
    out[2] = zip_low64(high01, high23);
    out[3] = zip_high64(high01, high23);
}

INLINE Words repeat_word(const int8_t *codes) {
    int32_t word;
    memcpy(&word, codes, sizeof word);
    return splat_word(word);
}

INLINE Words start_dot(const Quad *quad, int s, int bits) {
    return splat_word(USES_STARTS && bits == 4 ? quad->starts[s & 3] : 0);
}

INLINE void add_row_span(Floats sums[4], Words dot, Floats scale, Floats bias, const Quad *quad,
                         int s, int bits) {
    sums[s & 3] = add_span(sums[s & 3], finish_dot(dot, bits), scale, bias,
                           splat(quad->scales[s & 3]), splat(quad->sums[s & 3]));
}

INLINE Floats total_of(const Floats sums[4]) {
    return add(add(sums[0], sums[1]), add(sums[2], sums[3]));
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
        FOR_UNROLLED (int j = 0; j < 4; j++) widen_pairs(out + g + 2 * j, columns[j], bf16);
    }
}

/* The scales of LANES rows, as [groups] vectors, and then their centred biases. */
KERNEL static void load_affine(Floats *affine, const Matrix *m, int row) {
    const int groups = m->cols / m->group, bits = m->bits;
    size_t at = 2 * (size_t)row * groups;
    transpose_halves(affine, m->scales + at, groups, m->bf16);
    transpose_halves(affine + groups, m->biases + at, groups, m->bf16);
    for (int g = 0; g < groups; g++)
        affine[groups + g] = centred_bias(affine[g], affine[groups + g], bits);
}

/* Asks for part `step` of the `rows` rows from `row`, a part being 32 weights a row. The next tile
 * is thus read in order, as two streams, while the arithmetic walks across the rows of this one. */
INLINE void prefetch_rows(const Matrix *m, int row, int rows, int step, int bits) {
    const int bytes = rows * 4 * bits, streams = bytes >= 2 * LINE ? 2 : 1;
    FOR_UNROLLED (int stream = 0; stream < streams; stream++) {
        size_t start = (row + stream * rows / 2) * (size_t)(m->cols * bits / 8);
        FOR_UNROLLED (int at = 0; at < bytes / streams; at += LINE)
            prefetch(m->weight, start + (size_t)step * bytes / streams + at);
    }
}

INLINE void prefetch_affine(const Matrix *m, int row, int rows, int groups, int group) {
    size_t at = 2 * ((size_t)row * groups + (size_t)group * rows);
    prefetch(m->scales, at);
    prefetch(m->biases, at);
}

/* Small batches: LANES rows of weights go from memory through registers, once. */
INLINE void stream_rows(float *out, const Matrix *matrix, int row, const Activations *x,
                        Floats *affine, int bits, int count) {
    const Matrix m = *matrix;
    const int steps = span_of(&m) / 32, spans = m.cols / 32 / steps, quads = quads_of(&m);
    const int groups = m.cols / m.group, shift = groups < spans;
    const size_t stride = row_bytes(&m);
    const uint8_t *weight = m.weight + row * stride;
    const int8_t *codes = x->codes;
    load_affine(affine, matrix, row);

    Floats sums[SMALL_BATCH][4];
    memset(sums, 0, count * sizeof *sums);
    for (int s = 0, step = 0; s < spans; s++) {
        const Quad *quad = x->quads + (s >> 2);
        prefetch_affine(&m, row + LANES, LANES, groups, s >> shift);
        Words dots[SMALL_BATCH];
        FOR_UNROLLED (int i = 0; i < count; i++) dots[i] = start_dot(quad + i * quads, s, bits);
        do {
            prefetch_rows(&m, row + LANES, LANES, step, bits);
            FOR_UNROLLED (int block = 0; block < bits / 4; block++, weight += 16) {
                Words columns[4];
                load_columns(columns, weight, stride);
                FOR_UNROLLED (int j = 0; j < 32 / bits; j++, codes += 4) {
                    Words w = unpack(columns[j % 4], j / 4, bits);
                    FOR_UNROLLED (int i = 0; i < count; i++)
                        dots[i] =
                            dot4(dots[i], w, repeat_word(codes + i * code_stride(m.cols)), bits);
                }
            }
        } while (++step & (steps - 1));
        const Floats *scale = affine + (s >> shift);
        FOR_UNROLLED (int i = 0; i < count; i++)
            add_row_span(sums[i], dots[i], scale[0], scale[groups], quad + i * quads, s, bits);
    }
    FOR_UNROLLED (int i = 0; i < count; i++)
        store(out + (size_t)i * m.rows + row, total_of(sums[i]));
}

/* GEMM, first half: TILE rows become bytes in cache, as [cols / 4][TILE_VECTORS] vectors. */
INLINE void unpack_tile(Words *tile, Floats *affine, const Matrix *m, int row, int bits) {
    const size_t stride = row_bytes(m);
    for (int v = 0; v < TILE_VECTORS; v++, row += LANES, affine += 2 * (m->cols / m->group)) {
        load_affine(affine, m, row);
        const uint8_t *weight = m->weight + row * stride;
        Words *to = tile + v;
        for (size_t at = 0; at < stride; at += 16) {
            Words columns[4];
            load_columns(columns, weight + at, stride);
            FOR_UNROLLED (int j = 0; j < 32 / bits; j++, to += TILE_VECTORS)
                *to = unpack(columns[j % 4], j / 4, bits);
        }
    }
}

/* GEMM, second half: the unpacked tile times `count` rows of activations from `first`. */
INLINE void multiply_tile(float *out, const Matrix *matrix, int row, const Activations *x,
                          int first, const Words *tile, const Floats *affine, int bits, int count) {
    const Matrix m = *matrix;
    const int steps = span_of(&m) / 32, spans = m.cols / 32 / steps, quads = quads_of(&m);
    const int groups = m.cols / m.group, shift = groups < spans;
    const int8_t *codes = x->codes + first * code_stride(m.cols);
    const Quad *first_quad = x->quads + (size_t)first * quads;

    Floats sums[TILE_BATCH][TILE_VECTORS][4];
    memset(sums, 0, count * sizeof *sums);
    for (int s = 0, step = 0; s < spans; s++) {
        const Quad *quad = first_quad + (s >> 2);
        if (first == 0) {
            prefetch_affine(&m, row + TILE, TILE, groups, s >> shift);
            for (int i = 0; i < steps; i++) prefetch_rows(&m, row + TILE, TILE, step + i, bits);
        }
        Words dots[TILE_BATCH][TILE_VECTORS];
        FOR_UNROLLED (int i = 0; i < count; i++)
            FOR_UNROLLED (int v = 0; v < TILE_VECTORS; v++)
                dots[i][v] = start_dot(quad + i * quads, s, bits);
        do {
            FOR_UNROLLED (int j = 0; j < 8; j++, codes += 4, tile += TILE_VECTORS)
                FOR_UNROLLED (int i = 0; i < count; i++) {
                    Words four = repeat_word(codes + i * code_stride(m.cols));
                    FOR_UNROLLED (int v = 0; v < TILE_VECTORS; v++)
                        dots[i][v] = dot4(dots[i][v], tile[v], four, bits);
                }
        } while (++step & (steps - 1));
        FOR_UNROLLED (int v = 0; v < TILE_VECTORS; v++) {
            const Floats *scale = affine + 2 * v * groups + (s >> shift);
            FOR_UNROLLED (int i = 0; i < count; i++)
                add_row_span(sums[i][v], dots[i][v], scale[0], scale[groups], quad + i * quads, s,
                             bits);
        }
    }
    FOR_UNROLLED (int i = 0; i < count; i++)
        FOR_UNROLLED (int v = 0; v < TILE_VECTORS; v++)
            store(out + (size_t)(first + i) * m.rows + row + v * LANES, total_of(sums[i][v]));
}

INLINE void gemm(float *out, const Matrix *m, int first, int last, const Activations *x,
                 void *scratch, int bits) {
    Words *tile = scratch;
    Floats *affine = (Floats *)((char *)scratch + (size_t)TILE * m->cols);
    for (int row = first; row < last; row += TILE) {
        unpack_tile(tile, affine, m, row, bits);
        int i = 0;
        for (; i + TILE_BATCH <= x->count; i += TILE_BATCH)
            multiply_tile(out, m, row, x, i, tile, affine, bits, TILE_BATCH);
        for (; i + 2 <= x->count; i += 2) multiply_tile(out, m, row, x, i, tile, affine, bits, 2);
        if (i < x->count) multiply_tile(out, m, row, x, i, tile, affine, bits, 1);
    }
}

/* ---- Choosing among them. Each is a function of its own, to be allotted registers well ---- */

typedef void (*Matmul)(float *, const Matrix *, int, int, const Activations *, void *);

#define MATMUL(name, body)                                                                         \
    KERNEL static void name(float *out, const Matrix *m, int first, int last,                      \
                            const Activations *x, void *scratch) {                                 \
        (void)scratch;                                                                             \
        body;                                                                                      \
    }
#define STREAM(bits, count)                                                                        \
    MATMUL(stream_##bits##_##count, for (; first < last; first += LANES)                           \
                                        stream_rows(out, m, first, x, scratch, bits, count))
/* clang-format off */
#define QUANTIZED(bits)                                                                            \
    MATMUL(matvec_##bits##_32, matvec(out, m, first, last, x, bits, 32))                           \
    MATMUL(matvec_##bits##_64, matvec(out, m, first, last, x, bits, 64))                           \
    MATMUL(gemm_##bits, gemm(out, m, first, last, x, scratch, bits))                               \
    STREAM(bits, 1) STREAM(bits, 2) STREAM(bits, 3) STREAM(bits, 4)                                \
    STREAM(bits, 5) STREAM(bits, 6) STREAM(bits, 7) STREAM(bits, 8)                                \
    static const Matmul by_count_##bits[SMALL_BATCH + 1] = {                                       \
        stream_##bits##_1, stream_##bits##_2, stream_##bits##_3, stream_##bits##_4,                \
        stream_##bits##_5, stream_##bits##_6, stream_##bits##_7, stream_##bits##_8, gemm_##bits};
/* clang-format on */

QUANTIZED(4)
QUANTIZED(8)

KERNEL static void matmul_quantized(float *out, const Matrix *m, int first, int last,
                                    const Activations *x, void *scratch) {
    static const Matmul matvecs[2][2] = {{matvec_4_32, matvec_4_64}, {matvec_8_32, matvec_8_64}};
    if (x->count == 1 && m->group == span_of(m)) {
        /* The matvec reads past the end of a row, so it must not be given the matrix's last. */
        bool overruns = m->cols % (4 * m->group) && last > m->rows - TILE;
        int end = max_int(first, last - TILE * overruns);
        matvecs[m->bits == 8][m->group == 64](out, m, first, end, x, scratch);
        first = end;
    }
    const Matmul *by_count = m->bits == 4 ? by_count_4 : by_count_8;
    by_count[min_int(x->count - 1, SMALL_BATCH)](out, m, first, last, x, scratch);
}

/* Unquantised weights: four rows times `count` rows of float activations, lanes along the row. */
INLINE void multiply_halves(float *out, const Matrix *m, int row, const float *values, bool bf16,
                            int count) {
    const int cols = m->cols, whole = cols / LANES * LANES;
    const uint8_t *weight = m->weight + row * row_bytes(m);
    Floats sums[4][3];
    FOR_UNROLLED (int r = 0; r < 4; r++)
        FOR_UNROLLED (int i = 0; i < count; i++) sums[r][i] = splat(0);
    for (int c = 0; c < whole; c += LANES)
        FOR_UNROLLED (int r = 0; r < 4; r++) {
            Floats w = load_halves(weight + 2 * ((size_t)r * cols + c), bf16);
            FOR_UNROLLED (int i = 0; i < count; i++)
                sums[r][i] = fma_floats(w, load(values + i * cols + c), sums[r][i]);
        }
    FOR_UNROLLED (int r = 0; r < 4; r++)
        FOR_UNROLLED (int i = 0; i < count; i++) {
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
    int tiled = first + (last - first) / TILE * TILE;
    if (m->bits != 16) matmul_quantized(out, m, first, tiled, x, scratch);
    else if (m->bf16) matmul_halves(out, m, first, tiled, x, true);
    else matmul_halves(out, m, first, tiled, x, false);
    if (tiled < last) scalar_kernels.matmul(out, m, tiled, last, x, scratch);
}
