/* The operations on NEON's vectors. simd.h explains the names. */
#if !defined(__clang__) /* GCC would move GEMM's loads so early that it runs out of registers */
#pragma GCC optimize("no-schedule-insns", "fp-contract=off")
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
#define USES_STARTS false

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
INLINE Floats clamp(Floats x, Floats low, Floats high) {
    return vminq_f32(high, vmaxq_f32(low, x));
}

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

INLINE void store_halves(uint16_t *p, Floats x) {
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

INLINE void widen_pairs(Floats out[2], Words pairs, bool bf16) {
    out[0] = widen(vmovn_u32(vreinterpretq_u32_s32(pairs)), bf16);
    out[1] = widen(vshrn_n_u32(vreinterpretq_u32_s32(pairs), 16), bf16);
}

INLINE Floats as_floats(Words x) { return vreinterpretq_f32_s32(x); }
INLINE Words repeat_block(const void *p) { return vreinterpretq_s32_u8(vld1q_u8(p)); }
INLINE Words load_blocks(const uint8_t *p, UNUSED size_t stride) { return repeat_block(p); }
INLINE Words zip_low32(Words a, Words b) { return vzip1q_s32(a, b); }
INLINE Words zip_high32(Words a, Words b) { return vzip2q_s32(a, b); }
INLINE Words zip_low64(Words a, Words b) { return vcombine_s32(vget_low_s32(a), vget_low_s32(b)); }
INLINE Words zip_high64(Words a, Words b) {
    return vcombine_s32(vget_high_s32(a), vget_high_s32(b));
}

INLINE Floats load_half_blocks(const uint8_t *p, UNUSED size_t stride, bool bf16) {
    return load_halves(p, bf16);
}

INLINE Words unpack(Words packed, int part, int bits) {
    uint8x16_t bytes = vreinterpretq_u8_s32(packed);
    if (bits == 8) return vreinterpretq_s32_u8(veorq_u8(bytes, vdupq_n_u8(128)));
    return vreinterpretq_s32_u8(part ? vshrq_n_u8(bytes, 4) : vandq_u8(bytes, vdupq_n_u8(15)));
}

INLINE Words dot4(Words dot, Words weights, Words codes, UNUSED int bits) {
    return vdotq_s32(dot, vreinterpretq_s8_s32(weights), vreinterpretq_s8_s32(codes));
}

INLINE Words first_dot4(Words weights, Words codes, int bits) {
    return dot4(splat_word(0), weights, codes, bits);
}

INLINE Words add_dots(Words a, Words b, UNUSED int bits) { return vaddq_s32(a, b); }
INLINE Floats finish_dot(Words dot, UNUSED int bits) { return vcvtq_f32_s32(dot); }

INLINE int8x8_t round_eight(const float *values, Floats inverse) {
    int16x4_t low = vqmovn_s32(vcvtnq_s32_f32(mul(load(values), inverse)));
    int16x4_t high = vqmovn_s32(vcvtnq_s32_f32(mul(load(values + LANES), inverse)));
    return vqmovn_s16(vcombine_s16(low, high));
}

INLINE void store_codes(int8_t *codes, int sums[2], const float *values, Floats inverse, int bits) {
    int8x16_t low = vcombine_s8(round_eight(values, inverse), round_eight(values + 8, inverse));
    int8x16_t high =
        vcombine_s8(round_eight(values + 16, inverse), round_eight(values + 24, inverse));
    int8x16_t first = bits == 4 ? vuzp1q_s8(low, high) : low;
    int8x16_t second = bits == 4 ? vuzp2q_s8(low, high) : high;
    vst1q_s8(codes, first);
    vst1q_s8(codes + 16, second);
    int16x8_t pairs = vpadalq_s8(vpaddlq_s8(first), second);
    int16x4_t total = vadd_s16(vget_low_s16(pairs), vget_high_s16(pairs));
    sums[0] += vget_lane_s16(total, 0) + vget_lane_s16(total, 2);
    sums[1] += vget_lane_s16(total, 1) + vget_lane_s16(total, 3);
}
