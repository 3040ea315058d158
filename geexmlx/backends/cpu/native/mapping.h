/* Moving parts of a mapped file into memory and out of it. Neither changes what is read there. */
#ifndef GEEX_MAPPING_H
#define GEEX_MAPPING_H

#include <stddef.h>
#include <stdint.h>

/* A whole file, mapped read-only. With no `base` it stands for other memory, which is left be. */
typedef struct {
    const uint8_t *base;
    int descriptor;
} MappedFile;

void fetch_pages(const MappedFile *file, const uint8_t *start, size_t bytes);
void release_pages(const MappedFile *file, const uint8_t *start, size_t bytes);
/* Copies bytes from the file without bringing their pages into the process. */
void copy_bytes(void *out, const MappedFile *file, const uint8_t *start, size_t bytes);

#endif
