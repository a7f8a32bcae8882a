#include "timeline/stage.h"

#include <string.h>

void stage_open(struct stage *stage)
{
    stage->stray = ARENA_NEW(&stage->catalog.lanes, struct lane);
    stage->host_page = pages_turn(&stage->pages, NULL);
    stage->device_page = pages_turn(&stage->pages, NULL);
}

void stage_mark(struct stage *stage, int64_t horizon_ns, size_t most_waiting)
{
    VECTOR_PUSH(&stage->yield.steps,
                (struct yield_step){NULL, stage->yield.events.count, horizon_ns, most_waiting});
    stage->lane = NULL;
}

void stage_swap_yield(struct stage *stage, struct yield *taken)
{
    assert(!stage->lane && !taken->closed.count);
    struct yield spare = *taken;
    *taken = stage->yield;
    stage->yield = spare;
    stage->yield.events.count = stage->yield.steps.count = 0;
    if (taken->steps.count)
        page_list_move(&taken->closed, &stage->pages.closed);
}

void yield_free(struct yield *yield)
{
    VECTOR_FREE(&yield->events);
    VECTOR_FREE(&yield->steps);
    VECTOR_FREE(&yield->closed);
}

void stage_change(struct stage *stage, struct change change)
{
    scope_hold(change.scope);
    VECTOR_PUSH(&stage->changes, change);
}

void stage_tally(struct stage *stage, const struct name *what, uint64_t count, bool lost)
{
    stage_change(stage, (struct change){CHANGE_TALLY, .tally = {what, count, lost}});
}

void stage_count(struct stage *stage, const char *what, uint64_t count, bool lost)
{
    stage_tally(stage, catalog_name(&stage->catalog, what, strlen(what)), count, lost);
}

void stage_note(struct stage *stage, enum note_level level, const struct name *text)
{
    stage_change(stage, (struct change){CHANGE_NOTE, .note = {level, text}});
}

void stage_free(struct stage *stage)
{
    yield_free(&stage->yield);
    pages_free(&stage->pages);
    VECTOR_FREE(&stage->changes);
    map_free(&stage->tallies);
    map_free(&stage->notes);
    arena_free(&stage->instances.arena);
    dictionary_free(&stage->node_orders);
    catalog_free(&stage->catalog);
}
