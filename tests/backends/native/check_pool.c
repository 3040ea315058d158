/* Every item of a job is done exactly once, whatever the number of threads and the grain. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool.h"

#define MOST_ITEMS 300

typedef struct {
    int visits[MOST_ITEMS];
    int threads, slow_item;
} Job;

static void visit(void *argument, int first, int last, int thread) {
    Job *job = argument;
    if (thread < 0 || thread >= job->threads) abort();
    for (int item = first; item < last; item++) {
        job->visits[item]++;
        if (item == job->slow_item) usleep(500); /* so that the others take over, and then sleep */
    }
}

int main(void) {
    static const int sizes[] = {1, 2, 3, 8, 33};
    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++) {
        Pool *pool = build_pool(sizes[size]);
        for (int round = 0; round < 200; round++) {
            const int count = rand() % (round % 2 ? 12 : MOST_ITEMS), grain = 1 + rand() % 9;
            Job job = {.threads = sizes[size], .slow_item = rand() % (2 * count + 1)};
            run_parallel(pool, visit, &job, count, grain);
            for (int item = 0; item < MOST_ITEMS; item++)
                if (job.visits[item] != (item < count)) {
                    printf("Item %d of %d was done %d times\n", item, count, job.visits[item]);
                    return 1;
                }
        }
        free_pool(pool);
        printf("%d\n", sizes[size]);
    }
}
