// The micro-benchmarks of threads, in libuv. Usage: libuv_micro post|pingpong|pool|pool-64 COUNT
// It follows ../subjects/shared/passes.rs. libuv's timers are a heap, and far from the best peer.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uv.h>

enum { USUAL_PASSES = 3, MOST_LANES = 64 };
static long count, done, sum, lanes;
static uv_loop_t home, away;
static uv_async_t here, there;

static void tally(long n) { sum += n + 1, done++; }
static void run_loop(void* loop) { uv_run(loop, UV_RUN_DEFAULT); }

// Posting: libuv has only the wake-up, so the queue is two arrays, swapped under a lock.

typedef struct {
    void (*run)(long);
    long argument;
} job;
static job *posted, *running;
static long nposted;
static uv_mutex_t lock;

static void produce(void* unused) {
    for (long n = 0; n < count; n++) {
        uv_mutex_lock(&lock);
        posted[nposted++] = (job){tally, n};
        uv_mutex_unlock(&lock);
        uv_async_send(&here);
    }
}

static void on_posted(uv_async_t* async) {
    uv_mutex_lock(&lock);
    job* jobs = posted;
    long njobs = nposted;
    posted = running, running = jobs, nposted = 0;
    uv_mutex_unlock(&lock);
    for (long i = 0; i < njobs; i++) jobs[i].run(jobs[i].argument);
    if (done == count) uv_stop(&home);
}

static void post(void) {
    uv_thread_t thread;
    uv_async_init(&home, &here, on_posted);
    uv_thread_create(&thread, produce, NULL);
    run_loop(&home);
    uv_thread_join(&thread);
}

static void on_ping(uv_async_t* async) {
    if (done + 1 == count) uv_stop(&away);
    uv_async_send(&here);
}

static void on_pong(uv_async_t* async) {
    tally(done);
    done < count ? (void)uv_async_send(&there) : uv_stop(&home);
}

static void pingpong(void) {
    uv_thread_t thread;
    uv_loop_init(&away);
    uv_async_init(&away, &there, on_ping), uv_async_init(&home, &here, on_pong);
    uv_thread_create(&thread, run_loop, &away);
    uv_async_send(&there);
    run_loop(&home);
    uv_thread_join(&thread);
}

static void nothing(uv_work_t* work) {}

static void on_worked(uv_work_t* work, int status) {
    long* n = work->data;
    tally(*n);
    if ((*n += lanes) < count) uv_queue_work(&home, work, nothing, on_worked);
}

static void pool(void) {
    static uv_work_t works[MOST_LANES];
    static long numbers[MOST_LANES];
    for (int i = 0; i < lanes && i < count; i++) {
        numbers[i] = i, works[i].data = numbers + i;
        uv_queue_work(&home, works + i, nothing, on_worked);
    }
    run_loop(&home);
}

static long clock_ns(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return t.tv_sec * 1000000000l + t.tv_nsec;
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    void (*bench)(void) = !strcmp(argv[1], "post")       ? post
                          : !strcmp(argv[1], "pingpong") ? pingpong
                                                         : pool;
    count = atol(argv[2]), lanes = strcmp(argv[1], "pool-64") ? 1 : MOST_LANES;
    posted = calloc(count, sizeof(job)), running = calloc(count, sizeof(job));
    uv_mutex_init(&lock);
    const char* passes = getenv("PASSES");
    for (int left = passes ? atoi(passes) : USUAL_PASSES; left; left--) {
        long wall = clock_ns(CLOCK_MONOTONIC), cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        done = sum = 0;
        uv_loop_init(&home);
        bench();
        assert(sum == count * (count + 1) / 2);
        printf("{\"ops\":%ld,\"wall_ns\":%ld,\"cpu_ns\":%ld}\n", count,
               clock_ns(CLOCK_MONOTONIC) - wall, clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu);
    }
}
