#include "export/export.h"

#include "analysis/doubts.h"
#include "base/spelling.h"
#include "base/vector.h"
#include "export/output.h"

#include <strings.h>

enum { EVENTS_BETWEEN_CHECKS = 4096 };

void export_begin(struct export_job *job)
{
    job->options.matched = job->slice.match != NULL;
    job->options.sliced = job->slice.from_ns || job->slice.to_ns;
    job->analysis = analysis_open(job->timeline, &job->options);
    doubts_watch(job->analysis);
}

bool export_goes_on(struct export_job *job)
{
    if (job->stream && ferror(job->stream)) {
        analysis_wait(job->analysis);
        return false;
    }
    if (job->on_progress)
        job->on_progress(job->context);
    return true;
}

bool export_next(struct export_job *job, struct event *event)
{
    return (++job->event_count % EVENTS_BETWEEN_CHECKS || export_goes_on(job)) &&
           analysis_next_event(job->analysis, event);
}

static void fail_with_formats(struct error *error, const char *cause, const char *subject)
{
    struct buffer names = {0};
    for (const struct exporter *const *exporter = exporters; *exporter; exporter++)
        buffer_printf(&names, "%s%s", names.count ? ", " : "", (*exporter)->name);
    error_set(error, "%s '%s'; --format takes %s", cause, subject, buffer_text(&names));
    VECTOR_FREE(&names);
}

const struct exporter *exporter_named(const char *name, struct error *error)
{
    struct spelling spelling = spelling_begin(name, strlen(name));
    for (const struct exporter *const *exporter = exporters; *exporter; exporter++) {
        if (strcasecmp((*exporter)->name, name) == 0)
            return *exporter;
        spelling_consider(&spelling, (*exporter)->name);
    }
    if (spelling.nearest)
        error_set(error, "unknown format '%s'; did you mean '%s'?", name, spelling.nearest);
    else
        fail_with_formats(error, "unknown format", name);
    return NULL;
}

const struct exporter *exporter_for_path(const char *path, struct error *error)
{
    size_t length = strlen(path) - (output_is_gzip(path) ? strlen(".gz") : 0), longest = 0;
    const struct exporter *found = NULL;
    for (const struct exporter *const *exporter = exporters; *exporter; exporter++) {
        for (size_t i = 0; i < COUNT_OF((*exporter)->endings) && (*exporter)->endings[i]; i++) {
            const char *ending = (*exporter)->endings[i];
            size_t size = strlen(ending);
            if (size > longest && size <= length &&
                strncasecmp(path + length - size, ending, size) == 0) {
                longest = size;
                found = *exporter;
            }
        }
    }
    if (!found)
        fail_with_formats(error, "cannot tell the format from the name", path);
    return found;
}
