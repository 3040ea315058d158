/* On Linux, madvise does both jobs. macOS cuts MADV_WILLNEED short, and keeps pages in the process
 * after MADV_DONTNEED, so there both go through the file. */
#include "mapping.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    void *address;
    size_t bytes;
    off_t offset; /* in the file */
} Pages;

static Pages pages_of(const MappedFile *file, const uint8_t *start, size_t bytes) {
    const size_t skew = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    return (Pages){(void *)(start - skew), bytes + skew, start - skew - file->base};
}

void fetch_pages(const MappedFile *file, const uint8_t *start, size_t bytes) {
    if (!file->base) return;
    const Pages pages = pages_of(file, start, bytes);
#ifdef __APPLE__
    struct radvisory advice = {.ra_offset = pages.offset,
                               .ra_count = pages.bytes < INT_MAX ? (int)pages.bytes : INT_MAX};
    fcntl(file->descriptor, F_RDADVISE, &advice);
#else
    madvise(pages.address, pages.bytes, MADV_WILLNEED);
#endif
}

void release_pages(const MappedFile *file, const uint8_t *start, size_t bytes) {
    if (!file->base) return;
    const Pages pages = pages_of(file, start, bytes);
#if defined(__APPLE__) || defined(GEEX_MAP_ANEW) /* the second lets a test run this on Linux */
    mmap(pages.address, pages.bytes, PROT_READ, MAP_SHARED | MAP_FIXED, file->descriptor,
         pages.offset);
#else
    madvise(pages.address, pages.bytes, MADV_DONTNEED);
#endif
}

void copy_bytes(void *out, const MappedFile *file, const uint8_t *start, size_t bytes) {
    if (!file->base || pread(file->descriptor, out, bytes, start - file->base) != (ssize_t)bytes)
        memcpy(out, start, bytes);
}
