/* The operations on 512-bit vectors, but for the dot products. simd.h explains the names. */
#include "simd.h"
#include "simd_x86.h"

typedef __m512 Floats;
typedef __m512i Words;
#define LANES 16
#define TILE_VECTORS 2
#define TILE_BATCH 6
#define ACCUMULATORS 24

INLINE Floats load(const float *p) { return _mm512_loadu_ps(p); }
INLINE void store(float *p, Floats x) { _mm512_storeu_ps(p, x); }
INLINE Floats splat(float x) { return _mm512_set1_ps(x); }
INLINE Words splat_word(int32_t x) { return _mm512_set1_epi32(x); }
INLINE Floats add(Floats a, Floats b) { return _mm512_add_ps(a, b); }
INLINE Floats sub(Floats a, Floats b) { return _mm512_sub_ps(a, b); }
INLINE Floats mul(Floats a, Floats b) { return _mm512_mul_ps(a, b); }
INLINE Floats divide(Floats a, Floats b) { return _mm512_div_ps(a, b); }
INLINE Floats maximum(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE float sum_lanes(Floats x) { return _mm512_reduce_add_ps(x); }
INLINE float max_lanes(Floats x) { return _mm512_reduce_max_ps(x); }

INLINE Floats clamp(Floats x, Floats low, Floats high) {
    return _mm512_min_ps(high, _mm512_max_ps(low, x));
}

INLINE Floats power_of_two(Floats n) {
    Words exponent = _mm512_add_epi32(_mm512_castps_si512(n), splat_word(127));
    return _mm512_castsi512_ps(_mm512_slli_epi32(exponent, 23));
}

INLINE Floats widen(__m256i halves, bool bf16) {
    if (!bf16) return _mm512_cvtph_ps(halves);
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16));
}

INLINE Floats load_halves(const uint8_t *p, bool bf16) {
    return widen(_mm256_loadu_si256((const __m256i_u *)p), bf16);
}

INLINE void store_halves(uint16_t *p, Floats x) {
    _mm256_storeu_si256((__m256i_u *)p, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void widen_pairs(Floats out[2], Words pairs, bool bf16) {
    if (bf16) {
        out[0] = _mm512_castsi512_ps(_mm512_slli_epi32(pairs, 16));
        out[1] = _mm512_castsi512_ps(_mm512_and_si512(pairs, splat_word(~0xffff)));
    } else {
        out[0] = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(pairs));
        out[1] = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_srli_epi32(pairs, 16)));
    }
}

INLINE Floats as_floats(Words x) { return _mm512_castsi512_ps(x); }
INLINE Words repeat_block(const void *p) { return _mm512_broadcast_i32x4(load_16_bytes(p)); }
INLINE Words zip_low32(Words a, Words b) { return _mm512_unpacklo_epi32(a, b); }
INLINE Words zip_high32(Words a, Words b) { return _mm512_unpackhi_epi32(a, b); }
INLINE Words zip_low64(Words a, Words b) { return _mm512_unpacklo_epi64(a, b); }
INLINE Words zip_high64(Words a, Words b) { return _mm512_unpackhi_epi64(a, b); }

INLINE Words load_blocks(const uint8_t *p, size_t stride) {
    Words blocks = repeat_block(p);
    blocks = _mm512_inserti32x4(blocks, load_16_bytes(p + stride), 1);
    blocks = _mm512_inserti32x4(blocks, load_16_bytes(p + 2 * stride), 2);
    return _mm512_inserti32x4(blocks, load_16_bytes(p + 3 * stride), 3);
}

INLINE Floats load_half_blocks(const uint8_t *p, size_t stride, bool bf16) {
    int64_t rows[4];
    FOR_UNROLLED (int r = 0; r < 4; r++) memcpy(&rows[r], p + r * stride, sizeof *rows);
    return widen(_mm256_setr_epi64x(rows[0], rows[1], rows[2], rows[3]), bf16);
}

INLINE void store_codes(int8_t *codes, int sums[2], const float *values, Floats inverse, int bits) {
    __m128i low = _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(mul(load(values), inverse)));
    __m128i high = _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(mul(load(values + LANES), inverse)));
    __m256i bytes = _mm256_set_m128i(high, low);
    if (bits == 4) bytes = in_nibble_order(bytes);
    _mm256_storeu_si256((__m256i_u *)codes, bytes);
    add_pair_sums(sums, bytes);
}
