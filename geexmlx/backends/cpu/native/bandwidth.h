/* The ceiling on decode speed: how fast the threads can read memory when they do nothing else. */
#ifndef GEEX_BANDWIDTH_H
#define GEEX_BANDWIDTH_H

#include <stddef.h>

#include "pool.h"

/* Brings every cache line of `memory` to a core, and returns the bytes that were read. */
size_t read_through(Pool *pool, const void *memory, size_t bytes);

#endif
