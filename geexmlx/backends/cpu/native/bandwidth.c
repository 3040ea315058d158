#include "bandwidth.h"

#include <stdint.h>

#define BLOCK (1 << 20)
#define STREAMS 4 /* one stream alone leaves the memory controller idle */

static void read_blocks(void *job, int first, int last, int thread) {
    (void)thread;
    const volatile uint8_t *start = (const uint8_t *)job + (size_t)first * BLOCK;
    size_t length = (size_t)(last - first) * BLOCK / STREAMS;
    for (size_t at = 0; at < length; at += 64)
        for (int stream = 0; stream < STREAMS; stream++) (void)start[stream * length + at];
}

size_t read_through(Pool *pool, const void *memory, size_t bytes) {
    run_parallel(pool, read_blocks, (void *)memory, (int)(bytes / BLOCK), 1);
    return bytes / BLOCK * BLOCK;
}
