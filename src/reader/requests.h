/* What a reader can be asked for. Each is work to run under a ledger, with a request as its
 * context, and reads the reader's files once. */
#ifndef GPUTAPE_READER_REQUESTS_H
#define GPUTAPE_READER_REQUESTS_H

#include "analysis/analysis.h"
#include "reader/arrow_stream.h"

struct gputape_reader {
    struct job *job;        /* so that every stream reads the same files */
    _Atomic size_t holders; /* the caller, and the streams that still read */
    struct timeline_options options;
    int64_t origin_unix_ns;
    int (*should_stop)(void);
};

struct request {
    const struct gputape_reader *reader;
    const char *const *words; /* names, or options */
    size_t word_count;
    struct error *error;
    /* The answer is one of these two, or else an errno value. */
    struct sheet_source *source;
    char *text;
    int failure;
};

static inline const char *request_word(const struct request *request, size_t position)
{
    return request->words && request->words[position] ? request->words[position] : "";
}

void request_table(void *context);
void request_bundle(void *context);
void request_view(void *context);
void request_report(void *context);
void request_whatif(void *context);

#endif
