/* What the sampling thread tells the collector's main thread, as items in a buffer. */
#ifndef GPUTAPE_COLLECT_SAMPLING_NEWS_H
#define GPUTAPE_COLLECT_SAMPLING_NEWS_H

#include "base/vector.h"
#include "format/events.h"

#include <string.h>
#include <sys/types.h>

enum news_kind {
    NEWS_PROCESS,    /* first of a process, and again after exec; its command follows */
    NEWS_PYTHON,     /* it turns out to run Python */
    NEWS_UNREADABLE, /* its memory is closed to us */
    NEWS_PROCESS_END,
    NEWS_THREAD_NAME,
    NEWS_THREAD_END,
    NEWS_CODE,   /* its function and file follow, each with a 0, and then Python's line table */
    NEWS_NODE,   /* a stack: a place in a code, called from another node */
    NEWS_FORGET, /* nodes count from 1 again; codes do too, if `codes_too` */
    NEWS_SPAN,
};

/* As a `host_sample`, with nodes for stacks. */
struct seen_span {
    int64_t start_ns, end_ns, cpu_ns, queued_ns, gil_ns;
    uint32_t node, native, holder_tid, holder_node, flags;
    bool has_woken; /* it may have launched since its last span, so this one starts anew */
};

/* A process's codes and nodes are numbered in the order told, from 1. */
struct news {
    uint16_t kind;
    uint32_t length; /* of the bytes that follow */
    pid_t pid;
    uint32_t tid; /* as the process itself sees it */
    union {
        struct {
            pid_t parent;
            bool is_bare_fork;
            int64_t born_ns;
        } process;
        struct {
            uint32_t python_minor, line;           /* the minor version is 0 for a native place */
            const struct instruction *instruction; /* may have come to know its lines */
        } code;
        struct {
            uint32_t parent, code, offset;
        } node;
        bool codes_too;
        int64_t end_ns;
        struct seen_span span;
    };
};

static inline size_t news_size(const struct news *news)
{
    return sizeof *news + record_padded(news->length);
}

static inline void news_append(struct buffer *buffer, const struct news *news, const void *bytes)
{
    buffer_append(buffer, news, sizeof *news);
    if (!news->length)
        return;
    buffer_append(buffer, bytes, news->length);
    buffer_append(buffer, &(uint64_t){0}, record_padded(news->length) - news->length);
}

#define NEWS_EACH(item, buffer)                                                                    \
    for (const struct news *(item) = (const void *)(buffer)->items;                                \
         (item) && (const char *)(item) < (buffer)->items + (buffer)->count;                       \
         (item) = (const void *)((const char *)(item) + news_size(item)))

static inline const char *news_bytes(const struct news *news)
{
    return (const char *)(news + 1);
}

#endif
