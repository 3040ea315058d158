/* The matvec, for one row of activations or a few. A lane is one of four spans in one of BLOCKS
 * rows of weights. This is part of simd_matmul.h. */
#define BLOCKS (LANES / 4)  /* of 16 bytes in a vector */
#define MATVEC_BATCH BLOCKS /* with more rows, adding across lanes costs more than transposing */
#ifndef AHEAD
#define AHEAD 2048 /* bytes by which the prefetch leads */
#endif

/* Adds up the four lanes of each block: lane j of the result's blocks is the total of dots[j]. */
INLINE Words add_across(const Words dots[4], int bits) {
    Words first = add_dots(zip_low32(dots[0], dots[1]), zip_high32(dots[0], dots[1]), bits);
    Words second = add_dots(zip_low32(dots[2], dots[3]), zip_high32(dots[2], dots[3]), bits);
    return add_dots(zip_low64(first, second), zip_high64(first, second), bits);
}

/* Decoding is bound by memory, which is fastest when read in a few distant streams. So the rows
 * taken together lie `gap` apart. A row's last quad may run into the next row, and counts for 0. */
INLINE void matvec(float *out, const Matrix *m, int first, int last, const Activations *x, int bits,
                   int span, int count) {
    const int gap = (last - first) / BLOCKS, quads = quads_of(m), quad_bytes = span * bits / 2;
    const size_t bytes = row_bytes(m), half_bytes = sizeof(uint16_t) * (m->cols / span);
    const size_t stride = gap * bytes, half_stride = gap * half_bytes;
    const size_t x_stride = code_stride(m->cols);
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

        Floats sums[MATVEC_BATCH];
        FOR_UNROLLED (int i = 0; i < count; i++) sums[i] = splat(0);
        for (const Quad *quad = x->quads; quad < x->quads + quads;
             quad++, scales += 8, biases += 8) {
            const uint8_t *quad_start = weight;
            Words dots[MATVEC_BATCH][4];
            FOR_UNROLLED (int s = 0; s < 4; s++) {
                /* A quarter of the prefetches, so that they do not come in a burst. */
                FOR_UNROLLED (int line = s; line < BLOCKS * quad_bytes / LINE; line += 4)
                    prefetch(quad_start, line % BLOCKS * stride + line / BLOCKS * LINE + AHEAD);
                FOR_UNROLLED (int step = 0; step < span * bits / 128; step++, weight += 16) {
                    Words packed = load_blocks(weight, stride);
                    FOR_UNROLLED (int part = 0; part < 8 / bits; part++, codes += 16) {
                        Words w = unpack(packed, part, bits);
                        FOR_UNROLLED (int i = 0; i < count; i++) {
                            Words sixteen = repeat_block(codes + i * x_stride);
                            dots[i][s] = step || part ? dot4(dots[i][s], w, sixteen, bits)
                                                      : first_dot4(w, sixteen, bits);
                        }
                    }
                }
            }
            Floats scale = load_half_blocks(scales, half_stride, bf16);
            Floats bias = centred_bias(scale, load_half_blocks(biases, half_stride, bf16), bits);
            FOR_UNROLLED (int i = 0; i < count; i++) {
                const Quad *own = quad + i * quads;
                Words dot = add_across(dots[i], bits);
                if (USES_STARTS && bits == 4) dot = add_dots(dot, repeat_block(own->starts), bits);
                sums[i] = add_span(sums[i], finish_dot(dot, bits), scale, bias,
                                   as_floats(repeat_block(own->scales)),
                                   as_floats(repeat_block(own->sums)));
            }
        }
        FOR_UNROLLED (int i = 0; i < count; i++) {
            float lanes[BLOCKS][4];
            store(&lanes[0][0], sums[i]);
            FOR_UNROLLED (int block = 0; block < BLOCKS; block++) {
                const float *sum = lanes[block];
                out[(size_t)i * m->rows + row + block * gap] =
                    (sum[0] + sum[1]) + (sum[2] + sum[3]);
            }
        }
    }
}
