/* AVX-512 with VNNI: Intel since Cascade Lake, AMD since Zen 4. simd.h explains the names. */
#if defined(__x86_64__)
#ifdef GEEX_EMULATE_AVX512 /* for tests on processors without it */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define KERNEL
#else
#include <immintrin.h>
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni,avx2,fma,f16c")))
#endif
#include "simd.h"

typedef __m512 Floats;
typedef __m512i Words;
#define LANES 16
#define TILE_VECTORS 2
#define TILE_BATCH 6
#define ACCUMULATORS 24
#define CENTRE_4 0
#define CENTRE_8 0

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

INLINE Floats load_halves(const uint8_t *p, bool bf16) {
    __m256i halves = _mm256_loadu_si256((const __m256i_u *)p);
    if (!bf16) return _mm512_cvtph_ps(halves);
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16));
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

INLINE __m128i load_16_bytes(const uint8_t *p) { return _mm_loadu_si128((const __m128i_u *)p); }

INLINE void load_columns(Words out[4], const uint8_t *p, size_t stride) {
    Words rows[4];
    UNROLL for (int r = 0; r < 4; r++) {
        rows[r] = _mm512_castsi128_si512(load_16_bytes(p + r * stride));
        rows[r] = _mm512_inserti32x4(rows[r], load_16_bytes(p + (r + 4) * stride), 1);
        rows[r] = _mm512_inserti32x4(rows[r], load_16_bytes(p + (r + 8) * stride), 2);
        rows[r] = _mm512_inserti32x4(rows[r], load_16_bytes(p + (r + 12) * stride), 3);
    }
    Words low01 = _mm512_unpacklo_epi32(rows[0], rows[1]);
    Words high01 = _mm512_unpackhi_epi32(rows[0], rows[1]);
    Words low23 = _mm512_unpacklo_epi32(rows[2], rows[3]);
    Words high23 = _mm512_unpackhi_epi32(rows[2], rows[3]);
    out[0] = _mm512_unpacklo_epi64(low01, low23);
    out[1] = _mm512_unpackhi_epi64(low01, low23);
    out[2] = _mm512_unpacklo_epi64(high01, high23);
    out[3] = _mm512_unpackhi_epi64(high01, high23);
}

INLINE Words unpack(const Words columns[4], int j, int bits) {
    if (bits == 8) return columns[j];
    Words nibbles = j % 2 ? _mm512_srli_epi16(columns[j / 2], 4) : columns[j / 2];
    return _mm512_and_si512(nibbles, _mm512_set1_epi8(15));
}

INLINE Words start_dot(const Span *x, int bits) {
    (void)x, (void)bits;
    return _mm512_setzero_si512();
}

INLINE Words dot4(Words dot, Words weights, Words four, int bits) {
    (void)bits;
    return _mm512_dpbusd_epi32(dot, weights, four);
}

INLINE Floats finish_dot(Words dot, int bits) {
    (void)bits;
    return _mm512_cvtepi32_ps(dot);
}

INLINE void store_codes(int8_t *codes, int sums[2], const float *values, Floats inverse, int bits) {
    __m128i order = _mm_setr_epi8(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    __m128i total = _mm_setzero_si128();
    UNROLL for (int i = 0; i < 32; i += LANES) {
        __m128i bytes = _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(mul(load(values + i), inverse)));
        if (bits == 4) bytes = _mm_shuffle_epi8(bytes, order);
        _mm_storeu_si128((__m128i_u *)(codes + i), bytes);
        total = _mm_add_epi16(total, _mm_maddubs_epi16(_mm_set1_epi8(1), bytes));
    }
    total = _mm_add_epi16(total, _mm_srli_si128(total, 8));
    total = _mm_add_epi16(total, _mm_srli_si128(total, 4));
    sums[0] += (int16_t)_mm_extract_epi16(total, 0);
    sums[1] += (int16_t)_mm_extract_epi16(total, 1);
}

#include "simd_float.h"
#include "simd_matmul.h"

const Kernels avx512_kernels = {"avx512", TILE, quantize, matmul, combine,
                                softmax, rms_norm, swiglu, to_half};
#endif
