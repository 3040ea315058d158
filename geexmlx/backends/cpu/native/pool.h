/* A persistent thread pool that splits a range of work. */
#ifndef GEEX_POOL_H
#define GEEX_POOL_H

#define MAX_THREADS 256

typedef struct Pool Pool;

/* Does items [first, last) of a job. `thread` is below the pool's size and picks scratch. */
typedef void (*Work)(void *job, int first, int last, int thread);

/* `threads` counts the caller. Returns NULL if they cannot be started. */
Pool *build_pool(int threads);
void free_pool(Pool *pool);

/* Returns once all `count` items are done. Threads take at least `grain` items at a time. */
void run_parallel(Pool *pool, Work work, void *job, int count, int grain);

#endif
