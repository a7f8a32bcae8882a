#include "timeline/changes.h"

#include "timeline/redaction.h"
#include "timeline/stage.h"

#include <string.h>

/* Health is for people to read. Past this, counts go on in the totals alone. */
enum { MAX_ENTRIES = 1000 };

static void add_to_tally(struct stage *stage, const struct name *what, uint64_t count, bool lost)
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

static void count_one(struct stage *stage, const char *what, bool lost)
{
    add_to_tally(stage, catalog_name(&stage->catalog, what, strlen(what)), 1, lost);
}

static void add_note(struct stage *stage, enum note_level level, const struct name *text)
{
    text = redact_note(&stage->catalog, text);
    if (!text->length || map_get(&stage->notes, text->index))
        return;
    if (stage->notes.count == MAX_ENTRIES) {
        count_one(stage, "further notes", false);
        return;
    }
    struct health_note **end = &stage->health.notes;
    while (*end)
        end = &(*end)->next;
    *end = ARENA_NEW(&stage->catalog.arena, struct health_note);
    **end = (struct health_note){.level = level ? NOTE_WARNING : NOTE_INFO, .text = text};
    map_put(&stage->notes, text->index, *end);
}

static void renew_call(struct stage *stage, struct call *row, const struct call *newer)
{
    *row = *newer;
    row->attributes = page_copy_attributes(page_of(row), newer->attributes);
    pages_release(&stage->pages, &stage->instances, page_of(row));
}

static void apply(struct stage *stage, const struct change *change)
{
    struct scope *scope = change->scope;
    switch (change->kind) {
    case CHANGE_SCOPE_END:
        scope->end_ns = change->scope_end.time_ns;
        scope->left_open = change->scope_end.left_open;
        break;
    case CHANGE_SCOPE_ATTRIBUTE:
        if (!attributes_set(&stage->instances, &scope->attributes, &change->attribute))
            count_one(stage, "attributes past the limit", true);
        break;
    case CHANGE_SHARED_ATTRIBUTES:
        scope->attributes = scope->original->attributes;
        break;
    case CHANGE_CALL:
        renew_call(stage, change->call.row, change->call.newer);
        break;
    case CHANGE_PROPERTY:
        catalog_set_property(&stage->catalog, change->property.list, change->property.key,
                             change->property.value);
        break;
    case CHANGE_PROCESS_END:
        /* A second end would be seen sooner or later with how far reading has run ahead. */
        if (change->process_end.process->ended_ns == INT64_MAX)
            change->process_end.process->ended_ns = change->process_end.time_ns;
        break;
    case CHANGE_NOTE:
        add_note(stage, change->note.level, change->note.text);
        break;
    case CHANGE_TALLY:
        add_to_tally(stage, change->tally.name, change->tally.count, change->tally.lost);
        break;
    }
    scope_release(&stage->instances, scope);
}

void changes_apply(struct stage *stage)
{
    VECTOR_EACH (change, &stage->changes)
        apply(stage, change);
    stage->changes.count = 0;
    stage->attributes_wait = false;
    stage->shown_scope_count = stage->instances.scope_count;
    catalog_show(&stage->catalog);
}
