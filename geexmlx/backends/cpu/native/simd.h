/* What an instruction set's file starts from. It defines KERNEL, the attribute that enables its
 * instructions, then these, and ends by including simd_matmul.h and simd_float.h:
 *
 *   Floats, Words   vectors of LANES floats and of LANES four-byte words
 *   TILE_VECTORS, TILE_BATCH, ACCUMULATORS   register tiles that fit the processor
 *   CENTRE_4, CENTRE_8   what its dot products subtract from each 4- and 8-bit code
 *
 *   load_columns   16 bytes of each of LANES rows, so that column j holds every row's word j
 *   unpack         the j-th four codes of each row, one to a byte, as dot4 wants them
 *   start_dot, dot4, finish_dot   a span's exact integer dot product, four codes at a time
 *   store_codes    32 activations rounded to int8, adding to the two sums behind Span.start
 *   widen_pairs    a column of two halves a row, as two vectors of floats
 *   clamp          keeps NaN
 *   power_of_two   2^n, for n in the low bits of a float
 *   and the plain operations on Floats.
 */
#include <math.h>

#include "half.h"
#include "kernels.h"

#define INLINE KERNEL static inline __attribute__((always_inline))
#ifdef __OPTIMIZE_SIZE__
#define UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
