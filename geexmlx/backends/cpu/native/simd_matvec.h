/* The matvec, for one row of activations or a few. A lane is one of four spans in one of BLOCKS
 * rows of weights. This is part of simd_matmul.h. */
#define BLOCKS (LANES / 4)  /* of 16 bytes in a vector */
#define MATVEC_BATCH BLOCKS /* with more rows, adding across lanes costs more than transposing */
#define LEAST_LEAD 6144     /* bytes by which the prefetch leads */

/* Adds up the four lanes of each block: lane j of the result's blocks is the total of dots[j]. */
INLINE Words add_across(const Words dots[4], int bits) {
    Words first = add_dots(zip_low32(dots[0], dots[1]), zip_high32(dots[0], dots[1]), bits);
    Words second = add_dots(zip_low32(dots[2], dots[3]), zip_high32(dots[2], dots[3]), bits);
    return add_dots(zip_low64(first, second), zip_high64(first, second), bits);
}

/* Decoding is bound by memory, which is fastest when read in order. The arithmetic walks along
 * BLOCKS rows at once, so the prefetch is meanwhile reading the rows after them, as one stream.
 * A row's last quad may run into the next row, and counts for 0. */
INLINE void matvec(float *out, const Matrix *m, int first, int last, const Activations *x, int bits,
                   int span, int count) {
    const int quads = quads_of(m), span_bytes = span * bits / 8;
    const size_t stride = row_bytes(m), half_stride = sizeof(uint16_t) * (m->cols / span);
    const size_t x_stride = code_stride(m->cols);
    const bool bf16 = m->bf16, to_first_level = MATVEC_TO_FIRST_LEVEL;
    const size_t lead = max_int(BLOCKS * (int)stride, LEAST_LEAD);
    for (int row = first; row < last; row += BLOCKS) {
        const uint8_t *weight = m->weight + row * stride;
        const uint8_t *scales = m->scales + row * half_stride,
                      *biases = m->biases + row * half_stride;
        const int8_t *codes = x->codes;
        size_t ahead = row * stride + lead, half_ahead = row * half_stride + lead / 8;

        Floats sums[MATVEC_BATCH];
        FOR_UNROLLED (int i = 0; i < count; i++) sums[i] = splat(0);
        for (const Quad *quad = x->quads; quad < x->quads + quads;
             quad++, scales += 8, biases += 8) {
            prefetch_to(to_first_level, m->scales, half_ahead);
            prefetch_to(to_first_level, m->biases, half_ahead);
            half_ahead += BLOCKS * 8;
            Words dots[MATVEC_BATCH][4];
            FOR_UNROLLED (int s = 0; s < 4; s++, ahead += BLOCKS * span_bytes) {
                const bool begins_a_line = s * BLOCKS * span_bytes % LINE == 0;
                FOR_UNROLLED (int at = 0; at < BLOCKS * span_bytes; at += LINE)
                    if (begins_a_line) prefetch_to(to_first_level, m->weight, ahead + at);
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
                out[(size_t)i * m->rows + row + block] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
            }
        }
    }
}
