/* NEON with the dot-product extension: Apple Silicon, Graviton 2, Raspberry Pi 5 and later.
 * simd.h explains the names. */
#if defined(__aarch64__)
#if defined(__ARM_FEATURE_DOTPROD)
#define KERNEL
#elif defined(__clang__)
#define KERNEL __attribute__((target("dotprod")))
#else
#define KERNEL __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#include <arm_neon.h>

#include "simd.h"

typedef float32x4_t Floats;
typedef int32x4_t Words;
#define LANES 4
#define TILE_VECTORS 4
#define TILE_BATCH 4
#define ACCUMULATORS 24
#define CENTRE_4 0
#define CENTRE_8 128 /* sdot takes signed bytes */

INLINE Floats load(const float *p) { return vld1q_f32(p); }
INLINE void store(float *p, Floats x) { vst1q_f32(p, x); }
INLINE Floats splat(float x) { return vdupq_n_f32(x); }
INLINE Words splat_word(int32_t x) { return vdupq_n_s32(x); }
INLINE Floats add(Floats a, Floats b) { return vaddq_f32(a, b); }
INLINE Floats sub(Floats a, Floats b) { return vsubq_f32(a, b); }
INLINE Floats mul(Floats a, Floats b) { return vmulq_f32(a, b); }
INLINE Floats divide(Floats a, Floats b) { return vdivq_f32(a, b); }
INLINE Floats maximum(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE float sum_lanes(Floats x) { return vaddvq_f32(x); }
INLINE float max_lanes(Floats x) { return vmaxvq_f32(x); }
INLINE Floats clamp(Floats x, Floats low, Floats high) { return vminq_f32(high, vmaxq_f32(low, x)); }

INLINE Floats power_of_two(Floats n) {
    uint32x4_t exponent = vaddq_u32(vreinterpretq_u32_f32(n), vdupq_n_u32(127));
    return vreinterpretq_f32_u32(vshlq_n_u32(exponent, 23));
}

INLINE Floats widen(uint16x4_t halves, bool bf16) {
    return bf16 ? vreinterpretq_f32_u32(vshll_n_u16(halves, 16))
                : vcvt_f32_f16(vreinterpret_f16_u16(halves));
}

INLINE Floats load_halves(const uint8_t *p, bool bf16) {
    return widen(vreinterpret_u16_u8(vld1_u8(p)), bf16);
}

INLINE void store_halves(uint16_t *p, Floats x) { vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(x))); }

INLINE void widen_pairs(Floats out[2], Words pairs, bool bf16) {
    out[0] = widen(vmovn_u32(vreinterpretq_u32_s32(pairs)), bf16);
    out[1] = widen(vshrn_n_u32(vreinterpretq_u32_s32(pairs), 16), bf16);
}

INLINE void load_columns(Words out[4], const uint8_t *p, size_t stride) {
    Words rows[4];
    UNROLL for (int r = 0; r < 4; r++) rows[r] = vreinterpretq_s32_u8(vld1q_u8(p + r * stride));
    Words low02 = vzip1q_s32(rows[0], rows[2]), high02 = vzip2q_s32(rows[0], rows[2]);
    Words low13 = vzip1q_s32(rows[1], rows[3]), high13 = vzip2q_s32(rows[1], rows[3]);
    out[0] = vzip1q_s32(low02, low13);
    out[1] = vzip2q_s32(low02, low13);
    out[2] = vzip1q_s32(high02, high13);
    out[3] = vzip2q_s32(high02, high13);
}

INLINE Words unpack(const Words columns[4], int j, int bits) {
    uint8x16_t bytes = vreinterpretq_u8_s32(columns[bits == 8 ? j : j / 2]);
    if (bits == 8) return vreinterpretq_s32_u8(veorq_u8(bytes, vdupq_n_u8(128)));
    return vreinterpretq_s32_u8(j % 2 ? vshrq_n_u8(bytes, 4) : vandq_u8(bytes, vdupq_n_u8(15)));
}

INLINE Words start_dot(const Span *x, int bits) {
    (void)x, (void)bits;
    return vdupq_n_s32(0);
}

INLINE Words dot4(Words dot, Words weights, Words four, int bits) {
    (void)bits;
    return vdotq_s32(dot, vreinterpretq_s8_s32(weights), vreinterpretq_s8_s32(four));
}

INLINE Floats finish_dot(Words dot, int bits) {
    (void)bits;
    return vcvtq_f32_s32(dot);
}

INLINE int8x8_t round_eight(const float *values, Floats inverse) {
    int16x4_t low = vqmovn_s32(vcvtnq_s32_f32(mul(load(values), inverse)));
    int16x4_t high = vqmovn_s32(vcvtnq_s32_f32(mul(load(values + LANES), inverse)));
    return vqmovn_s16(vcombine_s16(low, high));
}

INLINE void store_codes(int8_t *codes, int sums[2], const float *values, Floats inverse, int bits) {
    static const uint8_t order[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    int16x8_t pairs = vdupq_n_s16(0);
    UNROLL for (int i = 0; i < 32; i += 16) {
        int8x16_t bytes =
            vcombine_s8(round_eight(values + i, inverse), round_eight(values + i + 8, inverse));
        if (bits == 4) bytes = vqtbl1q_s8(bytes, vld1q_u8(order));
        vst1q_s8(codes + i, bytes);
        pairs = vpadalq_s8(pairs, bytes);
    }
    int16x4_t total = vadd_s16(vget_low_s16(pairs), vget_high_s16(pairs));
    sums[0] += vget_lane_s16(total, 0) + vget_lane_s16(total, 2);
    sums[1] += vget_lane_s16(total, 1) + vget_lane_s16(total, 3);
}

#include "simd_float.h"
#include "simd_matmul.h"

const Kernels neon_kernels = {"neon", TILE, quantize, matmul, combine,
                              softmax, rms_norm, swiglu, to_half};
#endif
