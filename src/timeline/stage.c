#include "timeline/stage.h"

#include "base/macros.h"
#include "timeline/redaction.h"

#include <string.h>

/* Health is for people to read. Past this, counts go on in the totals alone. */
enum { MAX_ENTRIES = 1000 };

static void prefetch(const void *start, size_t size)
{
    for (size_t at = 0; at < size + CACHE_LINE_BYTES - 1; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)start + LESSER(at, size - 1));
}

/* Events wait for so long that they leave the cache. So each is fetched in steps: itself while two
 * come before it in its run, its subject while one does, and an operation's launch last. */
struct staged *stage_take(struct stage *stage)
{
    struct ordered *taken = order_take(&stage->order);
    const struct staged *next = (const struct staged *)taken->next;
    if (next) {
        if (next->place.next)
            prefetch(next->place.next, sizeof *next);
        prefetch(next->subject, sizeof(struct operation_instance));
    }
    next = (const struct staged *)order_first(&stage->order);
    if (next && next->kind == EVENT_OPERATION && ((const struct operation *)next->subject)->launch)
        prefetch(((const struct operation *)next->subject)->launch,
                 offsetof(struct call_instance, begin));
    return (struct staged *)taken;
}

void stage_release(struct stage *stage, struct staged *event)
{
    if (!event)
        return;
    switch (event->kind) {
    case EVENT_SCOPE_BEGIN:
    case EVENT_SCOPE_END:
        scope_release(&stage->instances, event->subject);
        break;
    case EVENT_CALL:
    case EVENT_UNFINISHED:
        call_release(&stage->instances, event->subject);
        break;
    case EVENT_OPERATION:
        operation_release(&stage->instances, event->subject);
        break;
    case EVENT_MOMENT:
        scope_release(&stage->instances, ((const struct moment *)event->subject)->scope);
        free((void *)event->subject);
        break;
    }
    pool_give(&stage->spare, event);
}

void stage_tally(struct stage *stage, const struct name *what, uint64_t count, bool lost)
{
    stage->health.dropped += lost ? count : 0;
    uint64_t key = (uint64_t)what->index << 1 | lost;
    struct health_tally *tally = map_get(&stage->tallies, key);
    if (!tally) {
        if (stage->tallies.count == MAX_ENTRIES || !count)
            return;
        struct health_tally **end = &stage->health.tallies;
        while (*end)
            end = &(*end)->next;
        *end = tally = ARENA_NEW(&stage->catalog.arena, struct health_tally);
        *tally = (struct health_tally){.name = what, .lost = lost};
        map_put(&stage->tallies, key, tally);
    }
    tally->count += count;
}

void stage_count(struct stage *stage, const char *what, uint64_t count, bool lost)
{
    stage_tally(stage, catalog_name(&stage->catalog, what, strlen(what)), count, lost);
}

void stage_note(struct stage *stage, enum note_level level, const struct name *text)
{
    text = redact_note(&stage->catalog, text);
    if (!text->length || map_get(&stage->notes, text->index))
        return;
    if (stage->notes.count == MAX_ENTRIES) {
        stage_count(stage, "further notes", 1, false);
        return;
    }
    struct health_note **end = &stage->health.notes;
    while (*end)
        end = &(*end)->next;
    *end = ARENA_NEW(&stage->catalog.arena, struct health_note);
    **end = (struct health_note){.level = level ? NOTE_WARNING : NOTE_INFO, .text = text};
    map_put(&stage->notes, text->index, *end);
}

void stage_free(struct stage *stage)
{
    while (stage->order.count)
        stage_release(stage, stage_take(stage));
    VECTOR_FREE(&stage->order.heap);
    map_free(&stage->tallies);
    map_free(&stage->notes);
    arena_free(&stage->instances.arena);
    catalog_free(&stage->catalog);
}
