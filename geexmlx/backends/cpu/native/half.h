/* Conversions between float and the two 16-bit formats, in portable C. */
#ifndef GEEX_HALF_H
#define GEEX_HALF_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude >= 0x7c00) return float_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude >= 0x0400) return float_from_bits(sign | ((magnitude << 13) + 0x38000000));
    return float_from_bits(sign | bits_of_float((float)magnitude * 0x1p-24f));
}

/* Rounds to nearest even, as the hardware instructions do. */
static inline uint16_t f16_from_float(float value) {
    uint32_t bits = bits_of_float(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000) return sign | 0x7e00;
    if (magnitude >= 0x477ff000) return sign | 0x7c00;
    if (magnitude < 0x38800000) /* adding 0.5 leaves the subnormal in the low bits */
        return sign | (bits_of_float(float_from_bits(magnitude) + 0.5f) - 0x3f000000);
    return sign | (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

static inline float half_at(const uint8_t *halves, size_t index, bool bf16) {
    uint16_t half;
    memcpy(&half, halves + 2 * index, sizeof half);
    return bf16 ? float_from_bits((uint32_t)half << 16) : float_from_f16(half);
}

#endif
