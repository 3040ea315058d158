#include <stdio.h>

#define MAX(a, b) \
    ((a) > (b) ? (a) : (b))

static const char *const KINDS[] = {
    "food",
    "other",
};

/* The dearest item's price,
 * or 0 if there's none. */
int dearest(const struct item *items, size_t count)
{
    int best = 0;
    for (size_t i = 0; i < count; i++) {
#ifdef TRACE
        printf("%s%c", KINDS[items[i].kind], '\n');
#endif
        if (items[i].is_gift)
            continue;
        best = MAX(best, items[i].cents);
    }
    return best;
}
