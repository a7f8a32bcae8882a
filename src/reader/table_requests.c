/* Tables of events, whose rows are made as the stream is read. */
#include "export/tables/tabulator.h"
#include "reader/requests.h"

#include <errno.h>

/* A table's sheet and its batch stay in the cache. A bundle's are large enough to be stored. */
enum { TABLE_SHEET_ROWS = 1 << 12, BUNDLE_SHEET_ROWS = 1 << 16 };

struct tabulation {
    struct sheet_source source;
    struct export_job job;
    struct tabulator *tabulator;
};

static bool next_sheet(struct sheet_source *source, size_t *position)
{
    return tabulator_next(CONTAINER_OF(source, struct tabulation, source)->tabulator, position);
}

static void close_tabulation(struct sheet_source *source)
{
    struct tabulation *tabulation = CONTAINER_OF(source, struct tabulation, source);
    tabulator_close(tabulation->tabulator);
    analysis_close(tabulation->job.analysis);
    timeline_close(tabulation->job.timeline);
    VECTOR_FREE(&source->tables);
    free(tabulation);
}

/* In the order given, and each once. Returns their count, or 0 on failure. */
static size_t choose_relations(const struct request *request, const struct relation **chosen)
{
    size_t count = 0;
    for (size_t i = 0; i < request->word_count; i++) {
        const struct relation *relation = relation_named(request_word(request, i), request->error);
        if (!relation)
            return 0;
        size_t at = 0;
        while (at < count && chosen[at] != relation)
            at++;
        chosen[at] = relation;
        count += at == count;
    }
    if (!count)
        error_set(request->error, "name a table");
    return count;
}

static void open_tabulation(struct request *request, bool is_bundle)
{
    const struct relation *chosen[RELATION_COUNT];
    size_t count = choose_relations(request, chosen);
    if (!count)
        return;
    struct timeline_options slice = request->reader->options;
    struct timeline *timeline = timeline_open_job(request->reader->job, &slice, request->error);
    request->failure = EIO;
    if (!timeline)
        return;
    struct tabulation *tabulation = NEW(struct tabulation);
    tabulation->job = (struct export_job){timeline, slice};
    export_begin(&tabulation->job);
    if (is_bundle)
        analysis_allow_parts(tabulation->job.analysis);
    struct tabulator_options options = {chosen, count,
                                        is_bundle ? BUNDLE_SHEET_ROWS : TABLE_SHEET_ROWS,
                                        .forgets_texts = is_bundle};
    tabulation->tabulator = tabulator_open(&tabulation->job, &options);
    struct sheet_source *source = request->source = &tabulation->source;
    *source = (struct sheet_source){
        .is_bundle = is_bundle, .next = next_sheet, .close = close_tabulation};
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(
            &source->tables,
            (struct bundled_table){chosen[i]->name, tabulator_sheet(tabulation->tabulator, i)});
}

void request_table(void *context)
{
    open_tabulation(context, false);
}

void request_bundle(void *context)
{
    open_tabulation(context, true);
}
