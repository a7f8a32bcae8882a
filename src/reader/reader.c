#include <gputape/reader.h>

#include "export/tables/relations.h"
#include "reader/requests.h"

#include <errno.h>
#include <locale.h>
#include <string.h>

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
    struct opening opening = {
        paths, path_count, {given.from_ns, given.to_ns, given.match, .jobs = given.jobs}};
    struct ledger *ledger = run_under_ledger(open_reader, &opening);
    struct gputape_reader *reader = ledger ? opening.reader : NULL;
    if (reader)
        reader->should_stop = given.should_stop;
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

/* Numbers in texts are spelled as the command spells them, whatever the program's locale. */
static struct ledger *run_as_the_command(void (*work)(void *request), struct request *request)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), theirs = uselocale(plain);
    struct ledger *ledger = run_under_ledger(work, request);
    uselocale(theirs);
    if (plain)
        freelocale(plain);
    return ledger;
}

static struct request request_of(const struct gputape_reader *reader, const char *const *words,
                                 size_t count)
{
    return (struct request){reader, words, count, &last_error, .failure = EINVAL};
}

static int serve(struct request *request, struct ledger *ledger, struct ArrowArrayStream *stream)
{
    if (!ledger)
        return ENOMEM;
    if (!request->source) {
        ledger_close(ledger);
        return request->failure;
    }
    struct gputape_reader *held = (struct gputape_reader *)request->reader;
    if (!arrow_stream_open(stream, request->source, ledger, held)) {
        error_set(&last_error, OUT_OF_MEMORY);
        return ENOMEM;
    }
    held->holders++;
    return 0;
}

int gputape_reader_table(const struct gputape_reader *reader, const char *name,
                         struct ArrowArrayStream *stream)
{
    struct request request = request_of(reader, &name, 1);
    return serve(&request, run_under_ledger(request_table, &request), stream);
}

int gputape_reader_tables(const struct gputape_reader *reader, const char *const *names,
                          size_t count, struct ArrowArrayStream *stream)
{
    struct request request = request_of(reader, names, count);
    return serve(&request, run_under_ledger(request_bundle, &request), stream);
}

int gputape_reader_view(const struct gputape_reader *reader, const char *name,
                        struct ArrowArrayStream *stream)
{
    struct request request = request_of(reader, &name, 1);
    return serve(&request, run_as_the_command(request_view, &request), stream);
}

static int serve_text(void (*work)(void *context), struct request request, char **text)
{
    struct ledger *ledger = run_as_the_command(work, &request);
    int failure = ledger ? request.failure : ENOMEM;
    *text = ledger ? request.text : NULL;
    ledger_close(ledger);
    return *text ? 0 : failure;
}

int gputape_reader_report(const struct gputape_reader *reader, const char *const *options,
                          size_t count, char **text)
{
    return serve_text(request_report, request_of(reader, options, count), text);
}

int gputape_reader_whatif(const struct gputape_reader *reader, const char *const *options,
                          size_t count, char **text)
{
    return serve_text(request_whatif, request_of(reader, options, count), text);
}
