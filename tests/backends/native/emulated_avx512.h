/* AVX-512 from SIMDe, and the few intrinsics that Debian's release of it lacks. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "half.h"

#define LANEWISE(name, Out, out_type, In, in_type, value)                                          \
    static inline Out emulated_##name(In vector) {                                                 \
        in_type x[16];                                                                             \
        out_type y[16];                                                                            \
        Out result;                                                                                \
        memcpy(x, &vector, sizeof x);                                                              \
        for (int i = 0; i < 16; i++) y[i] = value;                                                 \
        memcpy(&result, y, sizeof y);                                                              \
        return result;                                                                             \
    }
LANEWISE(cvtph_ps, __m512, float, __m256i, uint16_t, float_from_f16(x[i]))
LANEWISE(cvtps_ph, __m256i, uint16_t, __m512, float, f16_from_float(x[i]))
LANEWISE(cvtepu16_epi32, __m512i, uint32_t, __m256i, uint16_t, x[i])
LANEWISE(cvtepi32_epi16, __m256i, uint16_t, __m512i, uint32_t, x[i])
LANEWISE(cvtepi32_ps, __m512, float, __m512i, int32_t, x[i])
LANEWISE(cvtps_epi32, __m512i, int32_t, __m512, float, lrintf(x[i]))
LANEWISE(sums, __m512, float, __m512, float, x[i] + (i ? y[i - 1] : 0))
LANEWISE(maxima, __m512, float, __m512, float, i &&y[i - 1] > x[i] ? y[i - 1] : x[i])

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtps_epi32
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph(x, rounding) emulated_cvtps_ph(x)
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_reduce_add_ps(x) emulated_sums(x)[15]
#define _mm512_reduce_max_ps(x) emulated_maxima(x)[15]
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#undef _mm512_madd_epi16 /* SIMDe gives its alias four arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
