/* A stream of records as a tape holds them. A tape's reader is one, and so is each importer.
 *
 * The order is causal. A definition comes before its first use, with an id from 1 to
 * LIMIT_DEFINITIONS. A thread's records are in the order of their times. A launch's call_begin
 * comes before its operations. `drained` records let the timeline hand on what came before them:
 * without any it holds as much as it may, and then gives up on order. */
#ifndef GPUTAPE_FORMAT_SOURCE_H
#define GPUTAPE_FORMAT_SOURCE_H

#include "format/events.h"

enum source_step {
    SOURCE_RECORD,
    SOURCE_RESTATED, /* a record that only restates what was open where reading begins */
    SOURCE_WAIT,     /* a growing tape has no more for now */
    SOURCE_END,
};

struct source_record {
    const struct record *record; /* valid until the next call */
    uint32_t thread;             /* the id of its thread's definition, or 0 */
};

/* Records that lie one after another. An `on_thread` among them says whose the following are, in
 * this run and the next. */
struct record_run {
    const char *at, *end; /* valid until the next call */
};

struct workers;

struct record_source {
    enum source_step (*next)(struct record_source *source, struct source_record *out);
    /* Optional: gives many records for the price of one. A reader uses this or `next`. */
    enum source_step (*next_run)(struct record_source *source, struct record_run *out);
    /* Optional: keeps so many blocks decoded ahead by these workers, which must outlive it. */
    void (*read_ahead)(struct record_source *source, struct workers *workers, size_t blocks);
    /* Optional: from now on it holds a descriptor only while it reads, as one of very many. */
    void (*spare_descriptor)(struct record_source *source);
    /* Optional: from now on it may leave out any record that is no definition. */
    void (*skim)(struct record_source *source);
    /* Optional: skips what lies wholly before this time. Called before the first `next`. */
    void (*seek)(struct record_source *source, int64_t time_ns);
    /* Optional: gives what format/afterword.h describes, to be freed; or NULL. */
    char *(*afterword)(struct record_source *source);
    /* Optional: reading ends before SOURCE_END, so `closed` is to be found another way. */
    void (*stop)(struct record_source *source);
    void (*close)(struct record_source *source);

    /* Set on opening. */
    uint8_t uuid[16];       /* equal for copies of one recording */
    int64_t origin_unix_ns; /* the wall clock at time 0 */
    uint64_t total_bytes;

    /* Kept up to date while reading. */
    uint64_t read_bytes;
    uint64_t damaged_bytes; /* skipped as unreadable */
    uint64_t torn_bytes;    /* of an unfinished block or value at the end */
    uint64_t breaks;        /* places where whole blocks are missing */
    bool growing;           /* its writer is still at work */
    bool closed;            /* its writer finished it */
};

enum { UUID_TEXT_BYTES = 33 };

/* In hex, as the property "sources" of an exported tape lists those that it was made from. */
static inline void source_uuid_text(const struct record_source *source, char text[UUID_TEXT_BYTES])
{
    for (size_t i = 0; i < 2 * sizeof source->uuid; i++)
        text[i] = "0123456789abcdef"[source->uuid[i / 2] >> (i % 2 ? 0 : 4) & 15];
    text[UUID_TEXT_BYTES - 1] = 0;
}

#endif
