/* The report as one page: the files of page/web/, with the data in a script element. */
#include "analysis/equal_layers.h"
#include "analysis/host_time.h"
#include "export/page/sketch.h"

extern const unsigned char page_template[];

static bool leads_the_page(const char *view)
{
    return !strcmp(view, "limit") || !strcmp(view, "health") || !strcmp(view, "time") ||
           !strcmp(view, "advice");
}

static void write_view(struct page *page, struct analysis *analysis, const struct view *view)
{
    struct table *table = analysis_table(analysis, view);
    json_begin_object(&page->json);
    json_text(json_key(&page->json, "name"), view->name);
    json_integer(json_key(&page->json, "order"), view->order);
    json_key(&page->json, "table");
    /* A view that prints itself has columns for people that its table does not mark so. */
    page_table(page, table, view->print != NULL);
    json_end_object(&page->json);
    table_free(table);
}

static void write_views(struct page *page, struct analysis *analysis)
{
    json_begin_array(json_key(&page->json, "views"));
    /* The budgets go to what is written first. The flame graph stands for the tree. */
    for (int round = 0; round < 2; round++)
        for (const struct view *const *view = views; *view; view++)
            if (leads_the_page((*view)->name) == (round == 0) && strcmp((*view)->name, "tree") != 0)
                write_view(page, analysis, *view);
    json_end_array(&page->json);
}

static bool write_html(struct export_job *job, struct error *error)
{
    (void)error;
    struct analysis *analysis = job->analysis;
    for (const struct view *const *view = views; *view; view++)
        analysis_require(analysis, (*view)->fold);
    const struct call_tree *scopes = analysis_require(analysis, &scope_tree_fold);
    const struct call_tree *stacks = analysis_require(analysis, &stack_tree_fold);
    const struct work_stats *stats = analysis_require(analysis, &work_stats_fold);
    const struct host_time *host = analysis_require(analysis, &host_time_fold);
    struct canvas *sketch = sketch_open(job->timeline);
    scene_draw(job, sketch);
    analysis_finish(analysis);

    const char *head = (const char *)page_template, *mark = "id=\"data\">";
    const char *tail = strstr(head, mark) + strlen(mark);
    fwrite(head, 1, (size_t)(tail - head), job->stream);
    struct page page = {{.stream = job->stream, .inside_html = true}};
    struct json_writer *json = &page.json;
    json_begin_object(json);
    json_text(json_key(json, "version"), GPUTAPE_VERSION);
    write_views(&page, analysis);
    json_key(json, "histograms");
    page_histograms(&page, stats);
    json_key(json, "scopeTree");
    struct call_tree folded = {0};
    page_tree(&page, call_tree_fold_layers(&folded, scopes));
    call_tree_free(&folded);
    json_key(json, "stackTree");
    page_tree(&page, stacks);
    json_key(json, "hostTree");
    struct call_tree threads = {0};
    host_time_tree(host, false, &threads);
    page_tree(&page, &threads);
    call_tree_free(&threads);
    json_key(json, "timeline");
    sketch_finish(sketch, &page);
    json_boolean(json_key(json, "textsLeftOut"), page.texts_left_out);
    json_key(json, "texts");
    page_finish_texts(&page);
    json_end_object(json);
    fputs(tail, job->stream);
    return true;
}

const struct exporter exporter_html = {
    .name = "html",
    .summary = "the report as one page, as from report --html",
    .endings = {".html"},
    .beginning = BEGINNING("<!doctype html>"),
    .traits = EXPORTER_PAGE,
    .write = write_html,
};
