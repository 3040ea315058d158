/* What an instruction set's file starts from. It defines KERNEL, the attribute that enables its
 * instructions, then these, and ends by including simd_matmul.h and simd_float.h:
 *
 *   Floats, Words   vectors of LANES floats and of LANES four-byte words
 *   TILE_VECTORS, TILE_BATCH, ACCUMULATORS   register tiles that fit the processor
 *   CENTRE_4, CENTRE_8   what its dot products subtract from each 4- and 8-bit code
 *   USES_STARTS     whether a 4-bit dot product must begin from Quad.starts
 *   USES_SQUARES    if defined, GEMM uses dot_square and load_eights, as kernels_i8mm.c has them
 *
 *   load_blocks, load_half_blocks   16 bytes, or four halves as floats, from each of LANES / 4 rows
 *   repeat_block   the same 16 bytes in every block
 *   zip_low32 ...  interleaves two vectors within each block
 *   unpack         low (0) or high (1) nibbles, or whole bytes, as dot4 wants them
 *   first_dot4, dot4, add_dots, finish_dot   exact integer dot products, four codes to a lane
 *   store_codes    32 activations rounded to int8, adding to the two sums behind Quad.starts
 *   widen_pairs    a column of two halves a row, as two vectors of floats
 *   clamp          keeps NaN
 *   power_of_two   2^n, for n in the low bits of a float
 *   and the plain operations on Floats.
 */
#include <math.h>

#include "half.h"
#include "kernels.h"

#define UNUSED __attribute__((unused))
#define INLINE KERNEL static inline __attribute__((always_inline))

/* A loop whose count is a small constant once inlined, so that its arrays live in registers. */
#if defined(GEEX_NO_UNROLL) /* sanitized and emulated test builds compile far sooner */
#define FOR_UNROLLED(...) for (__VA_ARGS__)
#elif defined(__clang__)
#define FOR_UNROLLED(...) _Pragma("unroll") for (__VA_ARGS__)
#else
#define FOR_UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#endif

/* A short loop with a long body, which is not worth the compiler's copying. */
#define FOR_ROLLED(...) _Pragma("GCC unroll 1") for (__VA_ARGS__)
