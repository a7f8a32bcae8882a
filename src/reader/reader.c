#include <gputape/reader.h>

#include "analysis/analysis.h"
#include "export/relations.h"
#include "reader/arrow_stream.h"

#include <errno.h>
#include <string.h>

struct gputape_reader {
    struct job *job;        /* so that every stream reads the same files */
    _Atomic size_t holders; /* the caller, and the streams that still read */
    struct timeline_options options;
    int64_t origin_unix_ns;
};

static _Thread_local struct error last_error;

const char *gputape_reader_error(void)
{
    return last_error.text;
}

/* A caller built against another release has another size. What we do not know must be unset. */
static bool copy_options(struct gputape_reader_options *ours,
                         const struct gputape_reader_options *theirs)
{
    if (!theirs)
        return true;
    if (theirs->size < sizeof theirs->size)
        return error_set(&last_error, "set the options' size to the size of their struct");
    for (size_t at = sizeof *ours; at < theirs->size; at++)
        if (((const char *)theirs)[at])
            return error_set(&last_error, "an option is set that needs a later gputape");
    memcpy(ours, theirs, LESSER(theirs->size, sizeof *ours));
    return !ours->to_ns || ours->from_ns < ours->to_ns ||
           error_set(&last_error, "the slice must begin before it ends");
}

struct gputape_reader *gputape_reader_open(const char *const *paths, size_t path_count,
                                           const struct gputape_reader_options *options)
{
    struct gputape_reader_options given = {0};
    if (!copy_options(&given, options))
        return NULL;
    for (size_t i = 0; i < path_count; i++) {
        if (!paths || !paths[i]) {
            error_set(&last_error, "a path is NULL");
            return NULL;
        }
    }
    struct timeline_options slice = {given.from_ns, given.to_ns, given.match};
    struct timeline *timeline = timeline_open(paths, path_count, &slice, &last_error);
    if (!timeline)
        return NULL;
    struct gputape_reader *reader = NEW(struct gputape_reader);
    reader->options = slice;
    reader->options.match = given.match ? text_copy(given.match) : NULL;
    reader->origin_unix_ns = timeline_origin_unix_ns(timeline);
    reader->job = timeline_close_keeping_job(timeline);
    reader->holders = 1;
    return reader;
}

void gputape_reader_close(struct gputape_reader *reader)
{
    if (!reader || --reader->holders)
        return;
    job_close(reader->job);
    free((void *)reader->options.match);
    free(reader);
}

int64_t gputape_reader_origin_unix_ns(const struct gputape_reader *reader)
{
    return reader->origin_unix_ns;
}

const char *gputape_reader_table_name(size_t position)
{
    return position < RELATION_COUNT ? relations[position]->name : NULL;
}

const char *gputape_reader_view_name(size_t position)
{
    for (const struct view *const *view = views; *view; view++)
        if (position-- == 0)
            return (*view)->name;
    return NULL;
}

static struct timeline *open_timeline(const struct gputape_reader *reader)
{
    return timeline_open_job(reader->job, &reader->options, &last_error);
}

static struct analysis *open_analysis(const struct gputape_reader *reader,
                                      struct timeline *timeline)
{
    struct analysis_options options = {.matched = reader->options.match != NULL,
                                       .sliced = reader->options.from_ns || reader->options.to_ns};
    return analysis_open(timeline, &options);
}

struct relation_rows {
    struct row_source source;
    const struct relation *relation;
    struct timeline *timeline;
    struct analysis *analysis;
    struct row_maker *maker;
    struct gputape_reader *reader;
    uint32_t position;
};

static const struct cell *next_of_relation(struct row_source *source)
{
    struct relation_rows *rows = CONTAINER_OF(source, struct relation_rows, source);
    const struct cell *cells;
    for (struct event event; timeline_next(rows->timeline, &event) == TIMELINE_EVENT;) {
        analysis_add(rows->analysis, &event);
        if ((cells = row_of_event(rows->maker, rows->relation, &event)))
            return cells;
    }
    return row_at_end(rows->maker, rows->relation, rows->position++);
}

static void close_relation(struct row_source *source)
{
    struct relation_rows *rows = CONTAINER_OF(source, struct relation_rows, source);
    row_maker_close(rows->maker);
    analysis_close(rows->analysis);
    timeline_close(rows->timeline);
    gputape_reader_close(rows->reader);
    free(rows);
}

int gputape_reader_table(const struct gputape_reader *reader, const char *name,
                         struct ArrowArrayStream *stream)
{
    const struct relation *relation = relation_named(name ? name : "", &last_error);
    if (!relation)
        return EINVAL;
    struct timeline *timeline = open_timeline(reader);
    if (!timeline)
        return EIO;
    struct analysis *analysis = open_analysis(reader, timeline);
    struct relation_rows *rows = NEW(struct relation_rows);
    *rows = (struct relation_rows){
        {relation->columns, relation->column_count, next_of_relation, close_relation},
        relation,
        timeline,
        analysis,
        row_maker_open(analysis),
        (struct gputape_reader *)reader,
    };
    rows->reader->holders++;
    arrow_stream_open(stream, &rows->source);
    return 0;
}

struct view_rows {
    struct row_source source;
    struct table *table;
    size_t position;
};

static const struct cell *next_of_view(struct row_source *source)
{
    struct view_rows *rows = CONTAINER_OF(source, struct view_rows, source);
    return rows->position < rows->table->rows.count
               ? rows->table->rows.items[rows->position++]->cells
               : NULL;
}

static void close_view(struct row_source *source)
{
    struct view_rows *rows = CONTAINER_OF(source, struct view_rows, source);
    table_free(rows->table);
    free(rows);
}

int gputape_reader_view(const struct gputape_reader *reader, const char *name,
                        struct ArrowArrayStream *stream)
{
    name = name ? name : "";
    const struct view *view = view_find(name, strlen(name), &last_error);
    if (!view)
        return EINVAL;
    struct timeline *timeline = open_timeline(reader);
    if (!timeline)
        return EIO;
    struct analysis *analysis = open_analysis(reader, timeline);
    analysis_require(analysis, view->fold);
    analysis_run(analysis);
    struct table *table = analysis_table(analysis, view);
    analysis_close(analysis);
    timeline_close(timeline);
    struct view_rows *rows = NEW(struct view_rows);
    *rows =
        (struct view_rows){{table->columns, table->column_count, next_of_view, close_view}, table};
    arrow_stream_open(stream, &rows->source);
    return 0;
}
