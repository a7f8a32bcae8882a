#include <gputape/reader.h>

#include "analysis/analysis.h"
#include "base/ledger.h"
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

struct opening {
    const char *const *paths;
    size_t path_count;
    struct timeline_options slice;
    struct gputape_reader *reader;
};

static void open_reader(void *context)
{
    struct opening *opening = context;
    struct timeline *timeline =
        timeline_open(opening->paths, opening->path_count, &opening->slice, &last_error);
    if (!timeline)
        return;
    struct gputape_reader *reader = opening->reader = NEW(struct gputape_reader);
    reader->options = opening->slice;
    reader->options.match = opening->slice.match ? text_copy(opening->slice.match) : NULL;
    reader->origin_unix_ns = timeline_origin_unix_ns(timeline);
    reader->job = timeline_close_keeping_job(timeline);
    reader->holders = 1;
}

/* Returns the ledger, or NULL if memory ran out. */
static struct ledger *run_under_ledger(void (*work)(void *context), void *context)
{
    struct ledger *ledger = ledger_open();
    if (ledger && ledger_run(ledger, work, context))
        return ledger;
    ledger_close(ledger);
    error_set(&last_error, OUT_OF_MEMORY);
    return NULL;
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
    struct opening opening = {paths, path_count, {given.from_ns, given.to_ns, given.match}};
    struct ledger *ledger = run_under_ledger(open_reader, &opening);
    struct gputape_reader *reader = ledger ? opening.reader : NULL;
    ledger_close(ledger);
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

struct request {
    const struct gputape_reader *reader;
    const char *name;
    struct row_source *source;
    int failure; /* if there is no source */
};

static int serve(const struct gputape_reader *reader, const char *name,
                 void (*open_rows)(void *request), struct ArrowArrayStream *stream)
{
    struct request request = {reader, name ? name : "", .failure = EINVAL};
    struct ledger *ledger = run_under_ledger(open_rows, &request);
    if (!ledger)
        return ENOMEM;
    if (!request.source) {
        ledger_close(ledger);
        return request.failure;
    }
    struct gputape_reader *held = (struct gputape_reader *)reader;
    if (!arrow_stream_open(stream, request.source, ledger, held)) {
        error_set(&last_error, OUT_OF_MEMORY);
        return ENOMEM;
    }
    held->holders++;
    return 0;
}

struct relation_rows {
    struct row_source source;
    const struct relation *relation;
    struct timeline *timeline;
    struct analysis *analysis;
    struct row_maker *maker;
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
    free(rows);
}

static void open_relation(void *context)
{
    struct request *request = context;
    const struct gputape_reader *reader = request->reader;
    const struct relation *relation = relation_named(request->name, &last_error);
    if (!relation)
        return;
    request->failure = EIO;
    struct timeline *timeline = open_timeline(reader);
    if (!timeline)
        return;
    struct analysis *analysis = open_analysis(reader, timeline);
    struct relation_rows *rows = NEW(struct relation_rows);
    *rows = (struct relation_rows){
        {relation->columns, relation->column_count, next_of_relation, close_relation},
        relation,
        timeline,
        analysis,
        row_maker_open(analysis),
    };
    request->source = &rows->source;
}

int gputape_reader_table(const struct gputape_reader *reader, const char *name,
                         struct ArrowArrayStream *stream)
{
    return serve(reader, name, open_relation, stream);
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

static void open_view(void *context)
{
    struct request *request = context;
    const struct gputape_reader *reader = request->reader;
    const struct view *view = view_find(request->name, strlen(request->name), &last_error);
    if (!view)
        return;
    request->failure = EIO;
    struct timeline *timeline = open_timeline(reader);
    if (!timeline)
        return;
    struct analysis *analysis = open_analysis(reader, timeline);
    analysis_require(analysis, view->fold);
    analysis_run(analysis);
    struct table *table = analysis_table(analysis, view);
    analysis_close(analysis);
    timeline_close(timeline);
    struct view_rows *rows = NEW(struct view_rows);
    *rows =
        (struct view_rows){{table->columns, table->column_count, next_of_view, close_view}, table};
    request->source = &rows->source;
}

int gputape_reader_view(const struct gputape_reader *reader, const char *name,
                        struct ArrowArrayStream *stream)
{
    return serve(reader, name, open_view, stream);
}
