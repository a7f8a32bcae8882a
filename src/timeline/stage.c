#include "timeline/stage.h"

#include <string.h>

void stage_open(struct stage *stage)
{
    stage->host_page = pages_turn(&stage->pages, NULL);
    stage->device_page = pages_turn(&stage->pages, NULL);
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
    order_free(&stage->order);
    pages_free(&stage->pages);
    VECTOR_FREE(&stage->changes);
    map_free(&stage->tallies);
    map_free(&stage->notes);
    arena_free(&stage->instances.arena);
    catalog_free(&stage->catalog);
}
