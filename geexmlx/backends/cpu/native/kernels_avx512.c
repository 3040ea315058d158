/* AVX-512 with VNNI: Intel since Cascade Lake, AMD since Zen 4. */
#if defined(__x86_64__)
#ifdef GEEX_EMULATE_AVX512 /* for tests on processors without it */
#include "emulated_avx512.h"
#define KERNEL
#else
#include <immintrin.h>
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni,avx2,fma,f16c")))
#endif
#include "simd_avx512.h"

#define CENTRE_4 0
#define CENTRE_8 0
#define USES_STARTS false

INLINE Words unpack(Words packed, int part, int bits) {
    if (bits == 8) return packed;
    return _mm512_and_si512(part ? _mm512_srli_epi16(packed, 4) : packed, _mm512_set1_epi8(15));
}

INLINE Words dot4(Words dot, Words weights, Words codes, UNUSED int bits) {
    return _mm512_dpbusd_epi32(dot, weights, codes);
}

INLINE Words first_dot4(Words weights, Words codes, int bits) {
    return dot4(splat_word(0), weights, codes, bits);
}

INLINE Words add_dots(Words a, Words b, UNUSED int bits) { return _mm512_add_epi32(a, b); }
INLINE Floats finish_dot(Words dot, UNUSED int bits) { return _mm512_cvtepi32_ps(dot); }

#include "simd_float.h"
#include "simd_matmul.h"

const Kernels avx512_kernels = {"avx512", TILE,     quantize, matmul, combine,
                                softmax,  rms_norm, swiglu,   to_half};
#endif
