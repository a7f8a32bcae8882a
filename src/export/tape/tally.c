#include "export/tape/tally.h"

static void add_one(struct launch_tally *tally, uint64_t launch_id)
{
    uint8_t *count = VECTOR_AT(&tally->counts, launch_id);
    if (*count < UINT8_MAX)
        ++*count;
    else
        map_put(&tally->excess, launch_id,
                (void *)((uintptr_t)map_get(&tally->excess, launch_id) + 1));
}

bool launch_tally_read(struct launch_tally *tally, const struct export_job *job,
                       struct error *error)
{
    struct timeline *timeline = timeline_open_job(timeline_job(job->timeline), &job->slice, error);
    if (!timeline)
        return false;
    for (const struct batch *batch; timeline_read(timeline, &batch) == TIMELINE_BATCH;) {
        for (size_t i = 0; i < batch->operation_count; i++)
            if (batch->operations[i]->launch)
                add_one(tally, batch->operations[i]->launch->launch_id);
        for (size_t i = 0; i < batch->aside_count; i++)
            if (batch->asides[i].kind == EVENT_UNFINISHED)
                add_one(tally, batch->asides[i].call->launch_id);
    }
    timeline_close(timeline);
    return true;
}

uint32_t launch_tally_get(const struct launch_tally *tally, uint64_t launch_id)
{
    if (launch_id >= tally->counts.count)
        return 0;
    return tally->counts.items[launch_id] + (uint32_t)(uintptr_t)map_get(&tally->excess, launch_id);
}

void launch_tally_free(struct launch_tally *tally)
{
    VECTOR_FREE(&tally->counts);
    map_free(&tally->excess);
}
