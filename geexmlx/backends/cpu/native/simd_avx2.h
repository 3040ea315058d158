/* The operations on 256-bit vectors, but for the dot products. simd.h explains the names. */
#include "simd.h"
#include "simd_x86.h"

typedef __m256 Floats;
typedef __m256i Words;
#define LANES 8
#define TILE_VECTORS 2
#define TILE_BATCH 4
#define ACCUMULATORS 12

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

INLINE Floats widen(__m128i halves, bool bf16) {
    if (!bf16) return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

INLINE Floats load_halves(const uint8_t *p, bool bf16) { return widen(load_16_bytes(p), bf16); }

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

INLINE Floats as_floats(Words x) { return _mm256_castsi256_ps(x); }
INLINE Words repeat_block(const void *p) { return _mm256_broadcastsi128_si256(load_16_bytes(p)); }
INLINE Words zip_low32(Words a, Words b) { return _mm256_unpacklo_epi32(a, b); }
INLINE Words zip_high32(Words a, Words b) { return _mm256_unpackhi_epi32(a, b); }
INLINE Words zip_low64(Words a, Words b) { return _mm256_unpacklo_epi64(a, b); }
INLINE Words zip_high64(Words a, Words b) { return _mm256_unpackhi_epi64(a, b); }

INLINE Words load_blocks(const uint8_t *p, size_t stride) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_16_bytes(p)),
                                   load_16_bytes(p + stride), 1);
}

INLINE Floats load_half_blocks(const uint8_t *p, size_t stride, bool bf16) {
    return widen(_mm_unpacklo_epi64(_mm_loadu_si64(p), _mm_loadu_si64(p + stride)), bf16);
}

INLINE void store_codes(int8_t *codes, int sums[2], const float *values, Floats inverse, int bits) {
    Words rounded[4];
    FOR_UNROLLED (int v = 0; v < 4; v++)
        rounded[v] = _mm256_cvtps_epi32(mul(load(values + v * LANES), inverse));
    Words bytes = _mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]),
                                     _mm256_packs_epi32(rounded[2], rounded[3]));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if (bits == 4) bytes = in_nibble_order(bytes);
    _mm256_storeu_si256((__m256i_u *)codes, bytes);
    add_pair_sums(sums, bytes);
}
