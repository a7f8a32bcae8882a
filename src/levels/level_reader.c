#include "levels/level_reader.h"

#include "format/segment_files.h"
#include "format/tape_index.h"
#include "format/tape_reader.h"
#include "levels/level_maker.h"

struct scan {
    struct instances instances;
    struct tracker tracker;
    struct definitions definitions;
    struct level_maker maker;
};

static void take_scope_end(struct tracker *tracker, struct thread_state *thread,
                           struct scope *scope, bool left_open)
{
    (void)left_open;
    level_maker_end_scope(&CONTAINER_OF(tracker, struct scan, tracker)->maker, thread->id, scope,
                          thread->last_ns);
}

static void scan_records(struct scan *scan, struct record_source *source)
{
    struct source_record next;
    for (enum source_step step; (step = source->next(source, &next)) != SOURCE_END;) {
        if (record_is_definition(next.record->kind)) {
            definitions_put(&scan->definitions, next.record);
            tracker_define(&scan->tracker, next.record);
            continue;
        }
        scan->tracker.restating = step == SOURCE_RESTATED;
        const struct open_call *call =
            tracker_take(&scan->tracker, tracker_thread(&scan->tracker, next.thread), next.record);
        if (step == SOURCE_RECORD)
            level_maker_take(&scan->maker, next.thread, next.record, call);
    }
}

static void add_by_scanning(struct tape_levels *sum, struct record_source *source, bool is_last)
{
    struct scan scan = {.maker = {&scan.tracker,
                                  &scan.definitions,
                                  {sum->levels.shift, sum->levels.most_entries},
                                  .scopes_since_ns = INT64_MIN}};
    struct tracker_listener listener = {.scope_ends = take_scope_end};
    tracker_init(&scan.tracker, &scan.instances, &listener);
    scan_records(&scan, source);
    if (is_last)
        level_maker_end_open_scopes(&scan.maker, scan.tracker.latest_ns);
    listener.scope_ends = NULL;
    tracker_finish(&scan.tracker, true);

    struct buffer coded = {0};
    levels_move_up_to(&sum->levels, scan.maker.levels.shift);
    level_maker_finish(&scan.maker, &coded);
    const uint8_t *bytes = (const uint8_t *)coded.items;
    tape_levels_add(sum, (struct cursor){bytes, bytes + coded.count, false});
    VECTOR_FREE(&coded);
    definitions_free(&scan.definitions);
    arena_free(&scan.instances.arena);
}

/* Whether its writer closed the tape right after this offset, and so ended the open scopes. */
static bool is_closed_at(const struct block_file *file, uint64_t offset)
{
    struct block_header header;
    return block_file_header(file, offset, &header) == FOUND_BLOCK && header.type == BLOCK_END;
}

/* Records follow an index block only where the next segment's first block is damaged. */
static bool index_covers(const struct block_file *file, const struct tape_segment *segment,
                         bool is_last)
{
    return is_closed_at(file, segment->index_end) ||
           (!is_last && segment->index_end == segment->offset + segment->bytes);
}

static void read_part(struct tape_levels *sum, struct record_source *source, bool is_last,
                      struct level_origins *origins)
{
    struct block_file *file = tape_reader_file(source);
    if (!file) {
        add_by_scanning(sum, source, is_last);
        origins->scanned++;
        return;
    }
    struct tape_segments segments = tape_index_list(file);
    VECTOR_EACH (segment, &segments) {
        bool ends_tape = is_last && segment == &segments.items[segments.count - 1];
        struct cursor coded;
        if (index_covers(file, segment, ends_tape) && tape_index_levels(file, segment, &coded) &&
            tape_levels_add(sum, coded)) {
            origins->indexed++;
        } else {
            tape_reader_confine(source, segment->offset, segment->bytes);
            add_by_scanning(sum, source, ends_tape);
            origins->scanned++;
        }
    }
    VECTOR_FREE(&segments);
}

struct level_origins tape_levels_read(struct tape_levels *sum, struct record_source *source)
{
    struct level_origins origins = {0};
    struct record_source *part;
    for (size_t i = 0; (part = segment_files_part(source, i)); i++)
        read_part(sum, part, !segment_files_part(source, i + 1), &origins);
    return origins;
}
