#include "timeline/import/sorter.h"

#include "base/macros.h"
#include "base/room.h"
#include "base/scratch_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    RUN_SPANS = ROOM(1 << 17, 16),
    KEPT_SPANS = ROOM(1 << 14, 8), /* hundreds of traces may be open at once */
    WINDOW_SPANS = ROOM(256, 4),
};

struct sorted_run {
    uint64_t next, end; /* among the file's spans, past the window */
    size_t position, count;
    struct span window[WINDOW_SPANS];
};

static int rank_of(const struct span *span)
{
    return span->type <= SPAN_FRAME ? 0 : span->type == SPAN_CALL ? 1 : 2;
}

static int compare_spans(const void *first, const void *second)
{
    const struct span *a = first, *b = second;
    if (a->order != b->order)
        return COMPARE(a->order, b->order);
    if (rank_of(a) != rank_of(b))
        return rank_of(a) - rank_of(b);
    if (a->type < SPAN_OPERATION && a->end_ns != b->end_ns)
        return COMPARE(b->end_ns, a->end_ns);
    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    return COMPARE(a->position, b->position);
}

static bool run_before(const void *first, const void *second)
{
    const struct sorted_run *a = first, *b = second;
    return compare_spans(&a->window[a->position], &b->window[b->position]) < 0;
}

static bool open_file(struct sorter *sorter)
{
    if (sorter->has_file)
        return true;
    sorter->descriptor = scratch_file_open();
    sorter->has_file = sorter->descriptor >= 0;
    return sorter->has_file;
}

static void write_run(struct sorter *sorter)
{
    VECTOR_SORT(&sorter->held, compare_spans);
    const char *bytes = (const char *)sorter->held.items;
    for (size_t left = sorter->held.count * sizeof(struct span); left && !sorter->failure;) {
        ssize_t size = open_file(sorter) ? write(sorter->descriptor, bytes, left) : -1;
        if (size < 0 && errno != EINTR)
            sorter->failure = errno;
        bytes += GREATER(size, 0);
        left -= (size_t)GREATER(size, 0);
    }
    struct sorted_run *run = NEW(struct sorted_run);
    run->next = sorter->written;
    run->end = sorter->written += sorter->held.count;
    VECTOR_PUSH(&sorter->runs, run);
    sorter->held.count = 0;
}

void sorter_add(struct sorter *sorter, const struct span *span)
{
    if (sorter->held.count == RUN_SPANS)
        write_run(sorter);
    VECTOR_PUSH(&sorter->held, *span);
    sorter->count++;
}

/* Puts a run among those being merged, unless it has ended. */
static void offer_run(struct sorter *sorter, struct sorted_run *run)
{
    if (run->position == run->count) {
        run->position = 0;
        run->count = LESSER(run->end - run->next, (size_t)WINDOW_SPANS);
        size_t size = run->count * sizeof(struct span);
        off_t offset = (off_t)(run->next * sizeof(struct span));
        if (!sorter->failure &&
            pread(sorter->descriptor, run->window, size, offset) != (ssize_t)size)
            sorter->failure = EIO;
        run->next += run->count;
    }
    if (run->count && !sorter->failure)
        pointer_heap_push(&sorter->merging, run);
}

void sorter_sort(struct sorter *sorter)
{
    if (!sorter->runs.count && (sorter->held.count <= KEPT_SPANS || !open_file(sorter))) {
        VECTOR_SORT(&sorter->held, compare_spans);
        return;
    }
    write_run(sorter);
    VECTOR_FREE(&sorter->held);
    sorter->merging.before = run_before;
    VECTOR_EACH (run, &sorter->runs)
        offer_run(sorter, *run);
}

const struct span *sorter_next(struct sorter *sorter)
{
    if (sorter->next_held < sorter->held.count)
        return &sorter->held.items[sorter->next_held++];
    if (!sorter->merging.count)
        return NULL;
    struct sorted_run *run = pointer_heap_pop(&sorter->merging);
    sorter->current = run->window[run->position++];
    offer_run(sorter, run);
    return &sorter->current;
}

bool sorter_check(const struct sorter *sorter, struct error *error)
{
    return !sorter->failure ||
           error_set(error, "cannot sort its events in %s: %s; set TMPDIR to a folder with room",
                     scratch_folder(), strerror(sorter->failure));
}

void sorter_free(struct sorter *sorter)
{
    if (sorter->has_file)
        close(sorter->descriptor);
    VECTOR_EACH (run, &sorter->runs)
        free(*run);
    VECTOR_FREE(&sorter->runs);
    VECTOR_FREE(&sorter->merging);
    VECTOR_FREE(&sorter->held);
    *sorter = (struct sorter){0};
}
