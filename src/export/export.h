/* An export is one pass over a timeline into a file.
 *
 * Each file in formats/ defines `const struct exporter exporter_<file name>`; the build lists
 * them. */
#ifndef GPUTAPE_EXPORT_EXPORT_H
#define GPUTAPE_EXPORT_EXPORT_H

#include "analysis/analysis.h"

#include <stdio.h>

struct export_job {
    struct timeline *timeline;
    struct timeline_options slice; /* what the timeline was opened with */
    FILE *stream;                  /* the caller checks it for errors; NULL in the reader library */
    const char *table;             /* for a format that holds one table; NULL is the operations */
    bool by_scope, by_stack;       /* what a tree follows; neither is the format's choice */
    bool by_host;                  /* a tree holds the host profile instead of GPU time */
    struct analysis_options options;
    struct analysis *analysis; /* it is given each event */
    void (*on_progress)(void *context);
    void *context;
    uint64_t event_count;
};

/* Starts the job's analysis, which the caller closes. A format that adds folds finishes it. */
void export_begin(struct export_job *job);

/* False at the end, or once writing has failed. */
bool export_next(struct export_job *job, struct event *event);

/* For a format that takes batches instead, to ask between them. False once writing has failed. */
bool export_goes_on(struct export_job *job);

enum exporter_trait {
    EXPORTER_ONE_TABLE = 1 << 0,
    EXPORTER_TREE = 1 << 1,
    EXPORTER_PLAIN_FILE = 1 << 2,   /* it seeks, so no pipe will do */
    EXPORTER_UNCOMPRESSED = 1 << 3, /* it writes to the descriptor */
    EXPORTER_PRIVATE = 1 << 4,      /* only the file's owner may read it */
    EXPORTER_PAGE = 1 << 5,
};

#define BEGINNING(literal) {literal, sizeof(literal) - 1}

struct exporter {
    const char *name;
    const char *summary;
    const char *endings[4]; /* of its files' names; the first is the usual one */
    struct {
        const char *bytes;
        size_t size;
    } beginning; /* of each of its files, if that tells them from others' */
    unsigned traits;
    bool (*write)(struct export_job *job, struct error *error);
};

extern const struct exporter *const exporters[]; /* ends with NULL */

const struct exporter *exporter_named(const char *name, struct error *error);

/* By the longest ending that fits, before any ".gz". */
const struct exporter *exporter_for_path(const char *path, struct error *error);

#endif
