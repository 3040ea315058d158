/* A job is over when its items are done, not when every thread has reported. A thread that the
 * system has paused for another process therefore holds nobody up unless it is inside a chunk, and
 * then the others sleep, which frees a core for it.
 */
#include "pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SPIN_NANOSECONDS 300000 /* spans the gap between two decode steps */

typedef struct {
    Pool *pool;
    int index;
    pthread_t handle;
} Thread;

/* Where threads wait for a condition: first spinning, then asleep. */
typedef struct {
    pthread_cond_t changed;
    atomic_int sleepers;
} Gate;

struct Pool {
    /* Items unclaimed in the low half, the grain in the high half. A claim depends on this word
     * alone, so it is right even if it began during an earlier job. */
    _Alignas(128) _Atomic uint64_t unclaimed;
    _Alignas(128) atomic_int unfinished;
    _Alignas(128) Work work; /* these three are stable while the reader holds a claim */
    void *job;
    int count;

    int threads, started;
    pid_t process;
    atomic_bool stopping;
    pthread_mutex_t lock;
    Gate has_work, is_done;
    Thread workers[MAX_THREADS];
};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wait_until(Pool *pool, Gate *gate, bool (*ready)(Pool *)) {
    for (int64_t give_up = 0;;) {
        for (int i = 0; i < 64; i++, relax())
            if (ready(pool)) return;
        if (!give_up) give_up = now() + SPIN_NANOSECONDS;
        else if (now() > give_up) break;
    }
    pthread_mutex_lock(&pool->lock);
    gate->sleepers++;
    while (!ready(pool)) pthread_cond_wait(&gate->changed, &pool->lock);
    gate->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake(Pool *pool, Gate *gate) {
    if (!gate->sleepers) return;
    pthread_mutex_lock(&pool->lock); /* a thread that has counted itself is now really asleep */
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&gate->changed);
}

static bool has_work(Pool *pool) { return (uint32_t)pool->unclaimed > 0 || pool->stopping; }
static bool is_done(Pool *pool) { return pool->unfinished == 0; }

/* Chunks shrink as the job ends: long ones keep memory streaming, short ones even the finish. */
static void take_chunks(Pool *pool, int thread) {
    uint64_t state = pool->unclaimed;
    while ((uint32_t)state > 0) {
        int left = (int)(uint32_t)state, grain = (int)(state >> 32);
        int size = left / (2 * pool->threads);
        if (size < grain) size = left < grain ? left : grain;
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &state, state - size)) continue;

        int first = pool->count - left;
        pool->work(pool->job, first, first + size, thread);
        if (atomic_fetch_sub(&pool->unfinished, size) == size) wake(pool, &pool->is_done);
        state = pool->unclaimed;
    }
}

static void *serve(void *argument) {
    Thread *self = argument;
    while (!self->pool->stopping) {
        wait_until(self->pool, &self->pool->has_work, has_work);
        take_chunks(self->pool, self->index);
    }
    return NULL;
}

void run_parallel(Pool *pool, Work work, void *job, int count, int grain) {
    if (pool->threads == 1 || count <= grain) {
        work(job, 0, count, 0);
        return;
    }
    pool->work = work;
    pool->job = job;
    pool->count = count;
    pool->unfinished = count;
    pool->unclaimed = (uint64_t)grain << 32 | (uint32_t)count;
    wake(pool, &pool->has_work);
    take_chunks(pool, 0);
    wait_until(pool, &pool->is_done, is_done);
}

Pool *build_pool(int threads) {
    Pool *pool;
    if (posix_memalign((void **)&pool, _Alignof(Pool), sizeof *pool)) return NULL;
    *pool = (Pool){.threads = threads, .process = getpid()};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work.changed, NULL);
    pthread_cond_init(&pool->is_done.changed, NULL);

    sigset_t all, before; /* signals belong to Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool->started < threads - 1; pool->started++) {
        Thread *worker = &pool->workers[pool->started];
        *worker = (Thread){.pool = pool, .index = pool->started + 1};
        if (pthread_create(&worker->handle, NULL, serve, worker)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (pool->started == threads - 1) return pool;
    free_pool(pool);
    return NULL;
}

void free_pool(Pool *pool) {
    if (!pool || pool->process != getpid()) return; /* a forked child has none of the threads */
    pool->stopping = true;
    wake(pool, &pool->has_work);
    for (int i = 0; i < pool->started; i++) pthread_join(pool->workers[i].handle, NULL);
    pthread_cond_destroy(&pool->has_work.changed);
    pthread_cond_destroy(&pool->is_done.changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
