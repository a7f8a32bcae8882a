#include "backends/hsa/signal_times.h"

#include "backends/hsa/hooks.h"
#include "runtime/handle_map.h"

#include <stdlib.h>

struct replacement {
    rocr_signal ours; /* 0 once it is settled */
    struct rocr_time time;
};

/* By the program's signal. The lock is for what the values point to. */
static struct gtrt_map replacements = {.limit = 1 << 20};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_replaced(rocr_signal programs)
{
    return gtrt_map_find(&replacements, programs);
}

void signal_times_replace(rocr_signal programs, rocr_signal ours)
{
    pthread_mutex_lock(&lock);
    struct replacement *replacement = gtrt_map_find_pointer(&replacements, programs);
    if (!replacement && (replacement = malloc(sizeof *replacement)) &&
        !gtrt_map_add(&replacements, programs, (uintptr_t)replacement)) {
        free(replacement);
        replacement = NULL;
    }
    if (replacement)
        *replacement = (struct replacement){.ours = ours};
    pthread_mutex_unlock(&lock);
}

void signal_times_settle(rocr_signal programs, rocr_signal ours, struct rocr_time time)
{
    pthread_mutex_lock(&lock);
    struct replacement *replacement = gtrt_map_find_pointer(&replacements, programs);
    if (replacement && replacement->ours == ours)
        *replacement = (struct replacement){.time = time};
    pthread_mutex_unlock(&lock);
}

void signal_times_forget(rocr_signal programs)
{
    if (!rocr_is_hooked || !is_replaced(programs))
        return;
    pthread_mutex_lock(&lock);
    free((void *)(uintptr_t)gtrt_map_remove(&replacements, programs));
    pthread_mutex_unlock(&lock);
}

/* `gpu` is 0 for a copy. */
static rocr_status ask_runtime(rocr_agent gpu, rocr_signal signal, struct rocr_time *time)
{
    return gpu ? rocr.amd_profiling_get_dispatch_time(gpu, signal, time)
               : rocr.amd_profiling_get_async_copy_time(signal, time);
}

static rocr_status get_time(rocr_agent gpu, rocr_signal signal, struct rocr_time *time)
{
    if (!rocr_is_hooked || !time || !is_replaced(signal))
        return ask_runtime(gpu, signal, time);
    rocr_status status = ROCR_OK;
    pthread_mutex_lock(&lock);
    const struct replacement *replacement = gtrt_map_find_pointer(&replacements, signal);
    if (replacement && !replacement->ours)
        *time = replacement->time;
    else
        status = ask_runtime(gpu, replacement ? replacement->ours : signal, time);
    pthread_mutex_unlock(&lock);
    return status;
}

static rocr_status get_dispatch_time(rocr_agent gpu, rocr_signal signal, struct rocr_time *time)
{
    return gpu ? get_time(gpu, signal, time)
               : rocr.amd_profiling_get_dispatch_time(gpu, signal, time);
}

static rocr_status get_copy_time(rocr_signal signal, struct rocr_time *time)
{
    return get_time(0, signal, time);
}

static rocr_status destroy_signal(rocr_signal signal)
{
    signal_times_forget(signal);
    copies_let_go();
    return rocr.signal_destroy(signal);
}

void signal_times_hook(void)
{
    ROCR_HOOK(amd_profiling_get_dispatch_time, get_dispatch_time);
    ROCR_HOOK(amd_profiling_get_async_copy_time, get_copy_time);
    ROCR_HOOK(signal_destroy, destroy_signal);
}

void signal_times_release(void)
{
    pthread_mutex_lock(&lock);
    gtrt_map_free_values(&replacements);
    pthread_mutex_unlock(&lock);
}
