/* hsa_program SCENARIO [COUNT]: uses the real ROCR. It checks its own results, which must hold
 * with and without a recording. */
#include "hsa_support.h"
#include "roctx.h"

#include "base/macros.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, SHARED_QUEUES = 3, MEGABYTE = 1 << 20 };

static long count;
static hsa_executable_t executable;
static hsa_queue_t *queue;

static uint64_t kernel(const char *name)
{
    return find_kernel(executable, gpus[0], name);
}

static void set_up(void)
{
    start_runtime();
    executable = load_kernels(gpus[0]);
    queue = new_queue(gpus[0], QUEUE_SLOTS);
}

static void tear_down(void)
{
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_executable_destroy(executable));
    CHECK(hsa_shut_down());
}

static void launch_three(void)
{
    dispatch(queue, kernel("first"), 1000, NO_SIGNAL);
    dispatch(queue, kernel("second"), 2000, NO_SIGNAL);
    dispatch(queue, kernel("third"), 3000, NO_SIGNAL);
}

static void three(void)
{
    launch_three();
    finish(queue);
}

static void one_more_executable(void)
{
    CHECK(hsa_executable_destroy(load_kernels(gpus[1])));
}

static void two_gpus(void)
{
    uint64_t far_kernel = find_kernel(load_kernels(gpus[1]), gpus[1], "third");
    hsa_queue_t *near = new_queue(gpus[0], QUEUE_SLOTS), *far = new_queue(gpus[1], QUEUE_SLOTS);
    dispatch(queue, kernel("first"), 100, NO_SIGNAL);
    dispatch(near, kernel("second"), 100, NO_SIGNAL);
    dispatch(far, far_kernel, 100, NO_SIGNAL);
    finish(queue);
    finish(near);
    finish(far);
    /* A new queue may well get the address of the old one. */
    CHECK(hsa_queue_destroy(near));
    near = new_queue(gpus[0], QUEUE_SLOTS);
    dispatch(near, kernel("empty"), 100, NO_SIGNAL);
    finish(near);
}

static hsa_queue_t *shared_queues[SHARED_QUEUES];

/* The grid tells the threads' kernels apart, whatever is recorded of their launches. */
static void *produce(void *argument)
{
    int number = (int)(intptr_t)argument;
    char scope[16];
    uint64_t empty = kernel("empty");
    hsa_signal_t left = new_signal((count + 6) / 7);
    snprintf(scope, sizeof scope, "%d groups", number);
    roctxRangePushA(scope);
    for (long i = 0; i < count; i++)
        dispatch(shared_queues[i % SHARED_QUEUES], empty, number * GROUP_ITEMS,
                 i % 7 ? NO_SIGNAL : left);
    roctxRangePop();
    await(left);
    return NULL;
}

static void threads(void)
{
    pthread_t producers[THREADS];
    for (int i = 0; i < SHARED_QUEUES; i++)
        shared_queues[i] = new_queue(gpus[0], QUEUE_SLOTS);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&producers[i], NULL, produce, (void *)(i + 1)));
    for (int i = 0; i < THREADS; i++)
        pthread_join(producers[i], NULL);
    for (int i = 0; i < SHARED_QUEUES; i++)
        finish(shared_queues[i]);
}

/* The ring fills behind a barrier that only this thread opens, and one doorbell rings for many. */
static void full_ring(void)
{
    hsa_signal_t gate = new_signal(1), left = new_signal(QUEUE_SLOTS - 4);
    hsa_kernel_dispatch_packet_t packet = kernel_packet(kernel("empty"), 1, left);
    barrier(queue, gate, NO_SIGNAL);
    roctxRangePushA("singly");
    for (int i = 0; i < QUEUE_SLOTS - 14; i++)
        submit(queue, &packet);
    roctxRangePop();
    roctxRangePushA("at once");
    for (int i = 0; i < 9; i++)
        write_packet(queue, &packet);
    submit(queue, &packet);
    roctxRangePop();
    hsa_signal_store_screlease(gate, 0);
    await(left);
}

static long duration_us(hsa_signal_t signal)
{
    hsa_amd_profiling_dispatch_time_t time;
    CHECK(hsa_amd_profiling_get_dispatch_time(gpus[0], signal, &time));
    return (long)(time.end - time.start + 500) / 1000;
}

static void signals(void)
{
    hsa_signal_t done = new_signal(1), counted = new_signal(10);
    CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    for (uint32_t items = 1000; items <= 3000; items += 1000) {
        hsa_kernel_dispatch_packet_t packet = kernel_packet(kernel("first"), items, done);
        if (items == 2000)
            packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH;
        hsa_signal_store_relaxed(done, 1);
        submit(queue, &packet);
        /* What comes later in a queue must never be seen to end first. */
        finish(queue);
        REQUIRE(hsa_signal_load_scacquire(done) == 0);
        REQUIRE(labs(duration_us(done) - (long)items) <= items / 100);
    }

    /* Now the signal belongs to a barrier, which ends after the last kernel did. */
    hsa_amd_profiling_dispatch_time_t before, after;
    CHECK(hsa_amd_profiling_get_dispatch_time(gpus[0], done, &before));
    usleep(5000);
    hsa_signal_store_relaxed(done, 1);
    barrier(queue, NO_SIGNAL, done);
    await(done);
    CHECK(hsa_amd_profiling_get_dispatch_time(gpus[0], done, &after));
    REQUIRE(after.start > before.end + 4000000);

    CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
    for (int i = 0; i < 4; i++)
        dispatch(queue, kernel("second"), 100, counted);
    finish(queue);
    REQUIRE(hsa_signal_load_scacquire(counted) == 6);
}

/* The second queue's kernel is launched last, and has to run first. */
static void crossed_queues(void)
{
    hsa_queue_t *other = new_queue(gpus[0], QUEUE_SLOTS);
    hsa_signal_t ready = new_signal(1);
    barrier(queue, ready, NO_SIGNAL);
    dispatch(queue, kernel("second"), 640, NO_SIGNAL);
    dispatch(other, kernel("first"), 1280, ready);
    for (int i = 0; i < 20; i++) {
        dispatch(queue, kernel("second"), 640, NO_SIGNAL);
        dispatch(other, kernel("first"), 1280, NO_SIGNAL);
    }
    finish(queue);
    finish(other);
}

/* A gate that the host opens, a copy, a kernel on another queue, and then one on this. The waits
 * are long enough to be recorded. */
static void ordered(void)
{
    hsa_queue_t *other = new_queue(gpus[0], QUEUE_SLOTS);
    hsa_signal_t gate = new_signal(1), copied = new_signal(1), ran = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(allocate(gpus[0], MEGABYTE), gpus[0], allocate(cpu, MEGABYTE),
                                    cpu, MEGABYTE, 1, &gate, copied));
    barrier(queue, ran, NO_SIGNAL);
    dispatch(queue, kernel("second"), 100000, NO_SIGNAL);
    barrier(other, copied, NO_SIGNAL);
    dispatch(other, kernel("first"), 100000, ran);
    hsa_signal_store_screlease(gate, 0);
    finish(queue);
}

static void copies(void)
{
    hsa_agent_t agents[] = {cpu, gpus[0], gpus[0], gpus[1], cpu, cpu};
    char *buffers[COUNT_OF(agents)];
    hsa_signal_t copied[COUNT_OF(agents)] = {new_signal(1)};
    for (size_t i = 0; i < COUNT_OF(agents); i++)
        buffers[i] = allocate(agents[i], MEGABYTE);
    memset(buffers[0], 7, MEGABYTE);
    CHECK(hsa_amd_profiling_async_copy_enable(true));
    for (size_t i = 1; i < COUNT_OF(agents); i++) {
        copied[i] = new_signal(1);
        CHECK(hsa_amd_memory_async_copy(buffers[i], agents[i], buffers[i - 1], agents[i - 1],
                                        MEGABYTE - i * 1024, 1, &copied[i - 1], copied[i]));
    }
    hsa_signal_store_screlease(copied[0], 0);
    await(copied[5]);
    REQUIRE(buffers[5][MEGABYTE / 2] == 7);
    for (size_t i = 1; i < COUNT_OF(agents); i++) {
        hsa_amd_profiling_async_copy_time_t time;
        REQUIRE(hsa_signal_load_scacquire(copied[i]) == 0);
        CHECK(hsa_amd_profiling_get_async_copy_time(copied[i], &time));
        printf("%lld\n", (long long)(time.end - time.start));
    }
    CHECK(hsa_amd_profiling_async_copy_enable(false));

    /* Neither a copy of nothing nor a refused one ever touches its signal. */
    hsa_signal_t done = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(buffers[1], gpus[0], buffers[0], cpu, 0, 0, NULL, done));
    REQUIRE(hsa_amd_memory_async_copy(NULL, gpus[0], buffers[0], cpu, 8, 0, NULL, done) != 0);
    REQUIRE(hsa_amd_memory_async_copy(buffers[1], gpus[0], buffers[0], cpu, 8, 0, NULL,
                                      NO_SIGNAL) != 0);
    hsa_pitched_ptr_t to = {buffers[1], 1024, 65536}, from = {buffers[0], 1024, 65536};
    hsa_dim3_t origin = {0}, extent = {256, 8, 2};
    CHECK(hsa_amd_memory_async_copy_rect(&to, &origin, &from, &origin, &extent, gpus[0],
                                         hsaHostToDevice, 0, NULL, done));
    await(done);
    hsa_signal_store_relaxed(done, 1);
    CHECK(hsa_amd_memory_async_copy_on_engine(buffers[1], gpus[0], buffers[0], cpu, 512, 0, NULL,
                                              done, HSA_AMD_SDMA_ENGINE_0, true));
    await(done);
    REQUIRE(hsa_signal_load_scacquire(done) == 0);
    for (size_t i = 0; i < COUNT_OF(agents); i++)
        CHECK(hsa_amd_memory_pool_free(buffers[i]));
}

/* Each kernel's code is gone, and its address likely in new use, before the next is launched. */
static void reloads(void)
{
    static const char *const names[] = {"first", "second", "third"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        dispatch(queue, kernel(names[i]), 100, NO_SIGNAL);
        finish(queue);
        CHECK(hsa_executable_destroy(executable));
        executable = load_kernels(gpus[0]);
    }
}

static void ranges(void)
{
    uint64_t epoch = roctxRangeStartA("epoch");
    REQUIRE(epoch == 1000);
    REQUIRE(roctxRangePushA("step") == 0);
    REQUIRE(roctxRangePushA("forward") == 1);
    dispatch(queue, kernel("first"), 100, NO_SIGNAL);
    REQUIRE(roctxRangePop() == 1);
    dispatch(queue, kernel("second"), 100, NO_SIGNAL);
    REQUIRE(roctxRangePop() == 0);
    REQUIRE(roctxRangePop() == -1);
    roctxRangeStop(epoch);
    roctxMarkA("checkpoint");
    dispatch(queue, kernel("third"), 100, NO_SIGNAL);
    finish(queue);
}

static hsa_queue_t *cooperative_queue(void)
{
    hsa_queue_t *shared;
    CHECK(hsa_queue_create(gpus[0], QUEUE_SLOTS, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, UINT32_MAX,
                           UINT32_MAX, &shared));
    REQUIRE(shared->type == HSA_QUEUE_TYPE_COOPERATIVE);
    return shared;
}

static void launch_and_destroy(hsa_queue_t *shared, const char *name)
{
    dispatch(shared, kernel(name), 1000, NO_SIGNAL);
    finish(shared);
    CHECK(hsa_queue_destroy(shared));
}

/* Two users at once, one after them, and one in a runtime that has started again. */
static void cooperative(void)
{
    hsa_queue_t *one = cooperative_queue(), *other = cooperative_queue();
    REQUIRE(one == other);
    launch_and_destroy(one, "first");
    launch_and_destroy(other, "second");
    launch_and_destroy(cooperative_queue(), "third");
    tear_down();
    set_up();
    launch_and_destroy(cooperative_queue(), "first");
}

static void blocking_transfers(void)
{
    uint32_t *on_gpu = allocate(gpus[0], MEGABYTE), *on_host = allocate(cpu, MEGABYTE);
    CHECK(hsa_amd_memory_fill(on_gpu, 7, MEGABYTE / sizeof *on_gpu));
    CHECK(hsa_memory_copy(on_host, on_gpu, MEGABYTE));
    REQUIRE(on_host[1000] == 7);
}

static void restart(void)
{
    three();
    tear_down();
    set_up();
    three();
}

static void forks(void)
{
    launch_three();
    for (int i = 0; i < 4; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            exit(0);
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    three();
}

/* Its turn at the counters outlasts the limit, while another queue waits. */
static void overstaying(void)
{
    hsa_queue_t *other = new_queue(gpus[0], QUEUE_SLOTS);
    hsa_signal_t long_done = new_signal(1);
    dispatch(queue, kernel("first"), 60000000, long_done);
    usleep(500000);
    dispatch(other, kernel("second"), 100, NO_SIGNAL);
    finish(other);
    REQUIRE(hsa_signal_load_scacquire(long_done) == 1);
    _exit(0);
}

static void launch_slow(void)
{
    dispatch(queue, kernel("first"), 100000, NO_SIGNAL);
    dispatch(queue, kernel("second"), 100000, NO_SIGNAL);
}

static void launch_slow_and_wait(void)
{
    dispatch(queue, kernel("first"), 700000, NO_SIGNAL);
    finish(queue);
}

static void exit_in_flight(void)
{
    launch_slow();
    exit(0);
}

static void shut_down_in_flight(void)
{
    launch_slow();
    CHECK(hsa_shut_down());
    exit(0);
}

static void never_ending(void)
{
    three();
    barrier(queue, new_signal(1), NO_SIGNAL);
    dispatch(queue, kernel("empty"), 1, NO_SIGNAL);
}

static void killed(void)
{
    for (long i = 0; i < count; i++)
        dispatch(queue, kernel("empty"), 1, NO_SIGNAL);
    finish(queue);
    raise(SIGKILL);
}

/* Prints the private memory in use after a tenth of the dispatches, and after all. */
static void memory_use(void)
{
    uint64_t empty = kernel("empty");
    hsa_queue_t *deep = new_queue(gpus[0], 4096);
    for (long i = 1; i <= count; i++) {
        hsa_signal_t done = i % 1000 ? NO_SIGNAL : new_signal(1);
        dispatch(deep, empty, 1, done);
        if (done.handle) {
            await(done);
            CHECK(hsa_signal_destroy(done));
        }
        if (i == count / 10 || i == count)
            printf("%ld\n", status_kb("RssAnon"));
    }
}

int main(int argument_count, char **arguments)
{
#define SCENARIO(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(three),
        SCENARIO(two_gpus),
        SCENARIO(threads),
        SCENARIO(full_ring),
        SCENARIO(signals),
        SCENARIO(crossed_queues),
        SCENARIO(copies),
        SCENARIO(reloads),
        SCENARIO(ranges),
        SCENARIO(restart),
        SCENARIO(forks),
        SCENARIO(launch_slow),
        SCENARIO(killed),
        SCENARIO(exit_in_flight),
        SCENARIO(shut_down_in_flight),
        SCENARIO(never_ending),
        SCENARIO(memory_use),
        SCENARIO(overstaying),
        SCENARIO(cooperative),
        SCENARIO(ordered),
        SCENARIO(blocking_transfers),

        SCENARIO(one_more_executable),
        SCENARIO(launch_slow_and_wait),
    };
    count = argument_count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    for (size_t i = 0; argument_count > 1 && i < COUNT_OF(scenarios); i++) {
        if (strcmp(arguments[1], scenarios[i].name) == 0) {
            set_up();
            scenarios[i].run();
            tear_down();
            return 0;
        }
    }
    return 2;
}
