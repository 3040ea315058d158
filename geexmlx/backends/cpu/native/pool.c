/* Each thread begins with its own share of a job's items, which it takes in order, so that its
 * reading of memory is one unbroken stream. Then it takes what is left of the others' shares.
 *
 * A job is over when its items are done, not when every thread has reported. A thread that the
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
    /* The unclaimed items of its share, as `range_of` packs them. A claim depends on this word
     * alone, so it is right even if it began during an earlier job. */
    _Alignas(128) _Atomic uint64_t share;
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
    _Alignas(128) atomic_int unfinished;
    _Alignas(128) Work work; /* these two are stable while the reader holds a claim */
    void *job;
    atomic_int grain;

    int threads, started;
    pid_t process;
    atomic_bool stopping;
    pthread_mutex_t lock;
    Gate has_work, is_done;
    Thread members[MAX_THREADS]; /* the first is whoever calls run_parallel */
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

static void wait_until(Thread *self, Gate *gate, bool (*ready)(Thread *)) {
    for (int64_t give_up = 0;;) {
        for (int i = 0; i < 64; i++, relax())
            if (ready(self)) return;
        if (!give_up) give_up = now() + SPIN_NANOSECONDS;
        else if (now() > give_up) break;
    }
    pthread_mutex_lock(&self->pool->lock);
    gate->sleepers++;
    while (!ready(self)) pthread_cond_wait(&gate->changed, &self->pool->lock);
    gate->sleepers--;
    pthread_mutex_unlock(&self->pool->lock);
}

static void wake(Pool *pool, Gate *gate) {
    if (!gate->sleepers) return;
    pthread_mutex_lock(&pool->lock); /* a thread that has counted itself is now really asleep */
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&gate->changed);
}

static uint64_t range_of(int first, int last) { return (uint64_t)last << 32 | (uint32_t)first; }
static int first_of(uint64_t range) { return (int)(uint32_t)range; }
static int last_of(uint64_t range) { return (int)(range >> 32); }
static int length_of(uint64_t range) { return last_of(range) - first_of(range); }

static bool has_work(Thread *self) { return length_of(self->share) > 0 || self->pool->stopping; }
static bool is_done(Thread *self) { return self->pool->unfinished == 0; }

/* The owner of a share takes chunks from its front, and others from its back. Chunks shrink as the
 * share does, so that the threads finish together. */
static void take_chunks(Thread *self, Thread *owner) {
    Pool *pool = self->pool;
    uint64_t share = owner->share;
    while (length_of(share) > 0) {
        const int left = length_of(share), grain = pool->grain;
        int size = left / 2;
        if (size < grain) size = left < grain ? left : grain;
        const int first = self == owner ? first_of(share) : last_of(share) - size;
        const uint64_t rest = self == owner ? range_of(first + size, last_of(share))
                                            : range_of(first_of(share), first);
        if (!atomic_compare_exchange_weak(&owner->share, &share, rest)) continue;

        pool->work(pool->job, first, first + size, self->index);
        if (atomic_fetch_sub(&pool->unfinished, size) == size) wake(pool, &pool->is_done);
        share = owner->share;
    }
}

static void take_part(Thread *self) {
    Pool *pool = self->pool;
    for (int i = 0; i < pool->threads; i++)
        take_chunks(self, &pool->members[(self->index + i) % pool->threads]);
}

static void *serve(void *argument) {
    Thread *self = argument;
    while (!self->pool->stopping) {
        wait_until(self, &self->pool->has_work, has_work);
        take_part(self);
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
    pool->grain = grain;
    pool->unfinished = count;
    const int64_t grains = (count + grain - 1) / grain;
    const int shares = grains < pool->threads ? (int)grains : pool->threads;
    for (int i = 0; i < shares; i++)
        pool->members[i].share =
            range_of((int)((int64_t)count * i / shares), (int)((int64_t)count * (i + 1) / shares));
    wake(pool, &pool->has_work);
    take_part(&pool->members[0]);
    wait_until(&pool->members[0], &pool->is_done, is_done);
}

Pool *build_pool(int threads) {
    Pool *pool;
    if (posix_memalign((void **)&pool, _Alignof(Pool), sizeof *pool)) return NULL;
    *pool = (Pool){.threads = threads, .process = getpid()};
    for (int i = 0; i < threads; i++) pool->members[i] = (Thread){.pool = pool, .index = i};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work.changed, NULL);
    pthread_cond_init(&pool->is_done.changed, NULL);

    sigset_t all, before; /* signals belong to Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool->started < threads - 1; pool->started++) {
        Thread *worker = &pool->members[pool->started + 1];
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
    for (int i = 1; i <= pool->started; i++) pthread_join(pool->members[i].handle, NULL);
    pthread_cond_destroy(&pool->has_work.changed);
    pthread_cond_destroy(&pool->is_done.changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
