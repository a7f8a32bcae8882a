#include "backends/rocm/markers.h"

#include "runtime/handle_map.h"
#include "runtime/runtime.h"

static _Thread_local int depth;

/* The runtime's ids by ROCTx's. */
static struct gtrt_map ranges = {.limit = 1 << 20};

static void forget_in_child(void)
{
    gtrt_map_sweep(&ranges, NULL, NULL);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void marker_mark(const char *text)
{
    if (gtrt_recording())
        gtrt_emit(RECORD(mark, .name = gtrt_passing_name(text), .time = gtrt_now()));
}

int marker_push(const char *text)
{
    gtrt_scope_begin(gtrt_passing_name(text), SCOPE_USER);
    return depth++;
}

int marker_pop(void)
{
    if (!depth)
        return -1;
    gtrt_scope_end();
    return --depth;
}

void marker_start(uint64_t id, const char *text)
{
    uint64_t range = gtrt_shared_range_begin(gtrt_passing_name(text));
    if (range && gtrt_map_add(&ranges, id, range) != range) {
        gtrt_range_end(range);
        gtrt_count("ROCTx ranges cut short, of too many open", 1);
    }
}

void marker_stop(uint64_t id)
{
    uint64_t range = gtrt_map_remove(&ranges, id);
    if (range)
        gtrt_range_end(range);
}

void marker_name_thread(const char *name)
{
    if (name)
        gtrt_property(gtrt_this_thread(), "name", "%s", name);
}
