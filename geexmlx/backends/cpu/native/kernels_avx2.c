/* AVX2 with FMA and F16C: every x86 processor since 2013. simd.h explains the names. */
#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL __attribute__((target("avx2,fma,f16c")))
#include "simd.h"

typedef __m256 Floats;
typedef __m256i Words;
#define LANES 8
#define TILE_VECTORS 2
#define TILE_BATCH 4
#define ACCUMULATORS 12
#define CENTRE_4 8
#define CENTRE_8 128

INLINE Floats load(const float *p) { return _mm256_loadu_ps(p); }
INLINE void store(float *p, Floats x) { _mm256_storeu_ps(p, x); }
INLINE Floats splat(float x) { return _mm256_set1_ps(x); }
INLINE Words splat_word(int32_t x) { return _mm256_set1_epi32(x); }
INLINE Floats add(Floats a, Floats b) { return _mm256_add_ps(a, b); }
INLINE Floats sub(Floats a, Floats b) { return _mm256_sub_ps(a, b); }
INLINE Floats mul(Floats a, Floats b) { return _mm256_mul_ps(a, b); }
INLINE Floats divide(Floats a, Floats b) { return _mm256_div_ps(a, b); }
INLINE Floats maximum(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

INLINE Floats clamp(Floats x, Floats low, Floats high) {
    return _mm256_min_ps(high, _mm256_max_ps(low, x));
}

INLINE Floats power_of_two(Floats n) {
    Words exponent = _mm256_add_epi32(_mm256_castps_si256(n), splat_word(127));
    return _mm256_castsi256_ps(_mm256_slli_epi32(exponent, 23));
}

INLINE float sum_lanes(Floats x) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

INLINE float max_lanes(Floats x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

INLINE __m128i load_16_bytes(const uint8_t *p) { return _mm_loadu_si128((const __m128i_u *)p); }

INLINE Floats load_halves(const uint8_t *p, bool bf16) {
    if (!bf16) return _mm256_cvtph_ps(load_16_bytes(p));
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(p)), 16));
}

INLINE void store_halves(uint16_t *p, Floats x) {
    _mm_storeu_si128((__m128i_u *)p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void widen_pairs(Floats out[2], Words pairs, bool bf16) {
    if (bf16) {
        out[0] = _mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16));
        out[1] = _mm256_castsi256_ps(_mm256_and_si256(pairs, splat_word(~0xffff)));
        return;
    }
    __m128i apart = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    pairs = _mm256_shuffle_epi8(pairs, _mm256_broadcastsi128_si256(apart));
    pairs = _mm256_permute4x64_epi64(pairs, 0xd8);
    out[0] = _mm256_cvtph_ps(_mm256_castsi256_si128(pairs));
    out[1] = _mm256_cvtph_ps(_mm256_extracti128_si256(pairs, 1));
}

INLINE void load_columns(Words out[4], const uint8_t *p, size_t stride) {
    Words rows[4];
    UNROLL for (int r = 0; r < 4; r++)
        rows[r] = _mm256_inserti128_si256(_mm256_castsi128_si256(load_16_bytes(p + r * stride)),
                                          load_16_bytes(p + (r + 4) * stride), 1);
    Words low01 = _mm256_unpacklo_epi32(rows[0], rows[1]);
    Words high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
    Words low23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
    Words high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
    out[0] = _mm256_unpacklo_epi64(low01, low23);
    out[1] = _mm256_unpackhi_epi64(low01, low23);
    out[2] = _mm256_unpacklo_epi64(high01, high23);
    out[3] = _mm256_unpackhi_epi64(high01, high23);
}

INLINE Words unpack(const Words columns[4], int j, int bits) {
    if (bits == 8) return _mm256_xor_si256(columns[j], _mm256_set1_epi8(-128));
    Words nibbles = j % 2 ? _mm256_srli_epi16(columns[j / 2], 4) : columns[j / 2];
    return _mm256_and_si256(nibbles, _mm256_set1_epi8(15));
}

/* At 4 bits a span sums in wrapping int16. Starting from -8 * the activations' sum centres the
 * codes, so the 32 products of a lane end within 32 * 8 * 127 = 32512. */
INLINE Words start_dot(const Span *x, int bits) { return splat_word(bits == 4 ? x->start : 0); }

INLINE Words dot4(Words dot, Words weights, Words four, int bits) {
    if (bits == 4) {
        dot = _mm256_add_epi16(dot, _mm256_maddubs_epi16(weights, four));
    } else { /* moving the sign to the activations keeps a pair of products from saturating */
        Words pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(four, weights));
        dot = _mm256_add_epi32(dot, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    }
    __asm__("" : "+x"(dot)); /* or the compiler regroups the sums and runs out of registers */
    return dot;
}

INLINE Floats finish_dot(Words dot, int bits) {
    return _mm256_cvtepi32_ps(bits == 4 ? _mm256_madd_epi16(dot, _mm256_set1_epi16(1)) : dot);
}

INLINE void store_codes(int8_t *codes, int sums[2], const float *values, Floats inverse, int bits) {
    Words rounded[4];
    UNROLL for (int v = 0; v < 4; v++)
        rounded[v] = _mm256_cvtps_epi32(mul(load(values + v * LANES), inverse));
    Words bytes = _mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]),
                                     _mm256_packs_epi32(rounded[2], rounded[3]));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    __m128i order = _mm_setr_epi8(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    if (bits == 4) bytes = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
    _mm256_storeu_si256((__m256i_u *)codes, bytes);

    Words pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
    __m128i total = _mm_add_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
    total = _mm_add_epi16(total, _mm_srli_si128(total, 8));
    total = _mm_add_epi16(total, _mm_srli_si128(total, 4));
    sums[0] += (int16_t)_mm_extract_epi16(total, 0);
    sums[1] += (int16_t)_mm_extract_epi16(total, 1);
}

#include "simd_float.h"
#include "simd_matmul.h"

const Kernels avx2_kernels = {"avx2", TILE, quantize, matmul, combine,
                              softmax, rms_norm, swiglu, to_half};
#endif
