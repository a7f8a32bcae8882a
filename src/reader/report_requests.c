/* The report, its views and predictions, for which all is read before the request returns. */
#include "base/buffer_stream.h"
#include "reader/requests.h"
#include "report/report.h"
#include "report/whatif.h"

#include <errno.h>

static bool goes_on(void *context, double share)
{
    (void)share;
    const struct gputape_reader *reader = context;
    return !reader->should_stop || !reader->should_stop();
}

static bool run_reading(struct request *request, struct reading *reading,
                        const struct timeline_options *slice,
                        const struct analysis_options *options)
{
    struct timeline *timeline = timeline_open_job(request->reader->job, slice, request->error);
    request->failure = timeline ? EINTR : EIO;
    reading->goes_on = goes_on;
    reading->context = (void *)request->reader;
    return timeline && (reading_run(reading, timeline, slice, options) ||
                        error_set(request->error, "the reading was stopped"));
}

struct view_source {
    struct sheet_source source;
    struct table *table;
    struct sheet sheet;
    struct buffer warnings;
    bool is_given;
};

static bool next_of_view(struct sheet_source *source, size_t *position)
{
    struct view_source *view = CONTAINER_OF(source, struct view_source, source);
    bool was_given = view->is_given;
    view->is_given = true;
    *position = 0;
    return !was_given;
}

static void close_view(struct sheet_source *source)
{
    struct view_source *view = CONTAINER_OF(source, struct view_source, source);
    sheet_free(&view->sheet);
    table_free(view->table);
    VECTOR_FREE(&view->warnings);
    VECTOR_FREE(&source->tables);
    free(view);
}

static const char *spell_warnings(struct buffer *text, const struct table *doubts)
{
    struct json_writer json = {.stream = buffer_stream_open(text)};
    json_begin_array(&json);
    VECTOR_EACH (note, &doubts->notes)
        if (note->level == NOTE_WARNING)
            json_text(&json, note->text);
    json_end_array(&json);
    buffer_stream_close(json.stream);
    text->count--; /* the line's end */
    return buffer_text(text);
}

/* Takes over the table of the reading's one view. */
static struct sheet_source *source_of_view(struct reading *reading)
{
    struct view_source *view = NEW(struct view_source);
    view->table = reading->results.items->table;
    reading->results.items->table = NULL;
    sheet_copy_table(&view->sheet, view->table);
    view->source =
        (struct sheet_source){.warnings = spell_warnings(&view->warnings, reading->doubts),
                              .next = next_of_view,
                              .close = close_view};
    VECTOR_PUSH(&view->source.tables, (struct bundled_table){.sheet = &view->sheet});
    return &view->source;
}

void request_view(void *context)
{
    struct request *request = context;
    const char *name = request_word(request, 0);
    const struct view *view = view_find(name, strlen(name), request->error);
    if (!view)
        return;
    struct reading reading = {0};
    VECTOR_PUSH(&reading.results, (struct view_result){view});
    if (run_reading(request, &reading, &request->reader->options, &(struct analysis_options){0}))
        request->source = source_of_view(&reading);
    reading_free(&reading);
}

/* What the reader was opened with holds over what the request's own options select. */
static bool settle_selection(struct selection *selection, const struct request *request)
{
    const struct timeline_options *opened = &request->reader->options;
    struct timeline_options *slice = &selection->options;
    slice->from_ns = opened->from_ns ? opened->from_ns : slice->from_ns;
    slice->to_ns = opened->to_ns ? opened->to_ns : slice->to_ns;
    slice->match = opened->match ? opened->match : slice->match;
    slice->jobs = slice->jobs ? slice->jobs : opened->jobs;
    if (selection->paths.count)
        return error_set(request->error, "'%s' is no option", *selection->paths.items);
    return selection_check_times(selection, request->error);
}

static bool settle_options(struct report *report, const struct request *request)
{
    if (report->page_path || report->wants_help || report->wants_view_names)
        return error_set(request->error, "--html, --help and --list-views are only the command's");
    return settle_selection(&report->selection, request);
}

/* Closes the stream of a text, after the warnings among some doubts, which may be NULL. */
static char *end_text(struct buffer *text, FILE *stream, const struct table *doubts)
{
    struct terminal terminal = terminal_of(stream);
    for (size_t i = 0; doubts && i < doubts->notes.count; i++) {
        if (doubts->notes.items[i].level == NOTE_WARNING) {
            terminal_print(&terminal, STYLE_PLAIN, "gputape: warning: %s",
                           doubts->notes.items[i].text);
            fputc('\n', stream);
        }
    }
    buffer_stream_close(stream);
    buffer_text(text);
    return text->items;
}

static char *spell_report(struct report *report)
{
    struct buffer text = {0};
    FILE *stream = buffer_stream_open(&text);
    report_print(report, stream);
    return end_text(&text, stream, report->json ? NULL : report_untold_doubts(report));
}

static bool is_accepted(struct request *request, const struct report *report)
{
    request->failure = ENODATA;
    return !report->strict ||
           passes_strictly(timeline_health(report->reading.timeline), request->error);
}

static char **arguments_of(const struct request *request)
{
    char **arguments = memory_zeroed(request->word_count + 1, sizeof *arguments);
    for (size_t i = 0; i < request->word_count; i++)
        arguments[i] = (char *)request_word(request, i);
    return arguments;
}

void request_report(void *context)
{
    struct request *request = context;
    char **arguments = arguments_of(request);
    struct report report = {0};
    if (report_take_arguments(&report, arguments, request->error) &&
        settle_options(&report, request) &&
        run_reading(request, &report.reading, &report.selection.options, &report.options) &&
        is_accepted(request, &report))
        request->text = spell_report(&report);
    report_free(&report);
    free((void *)arguments);
}

static void answer_whatif(struct request *request, const struct whatif *whatif)
{
    struct buffer text = {0};
    request->failure = EINVAL;
    if (!whatif_check(whatif, request->error))
        return;
    FILE *stream = buffer_stream_open(&text);
    whatif_print(whatif, stream);
    request->text = end_text(&text, stream, whatif->json ? NULL : whatif->reading.doubts);
}

void request_whatif(void *context)
{
    struct request *request = context;
    char **arguments = arguments_of(request);
    struct whatif whatif = {0};
    if (whatif_take_arguments(&whatif, arguments, request->error) &&
        (!whatif.wants_help || error_set(request->error, "--help is only the command's")) &&
        settle_selection(&whatif.selection, request) &&
        run_reading(request, &whatif.reading, &whatif.selection.options, &whatif.options))
        answer_whatif(request, &whatif);
    whatif_free(&whatif);
    free((void *)arguments);
}
