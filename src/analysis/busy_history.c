#include "analysis/busy_history.h"

enum { MOST_NOTES = 4096 };

static int64_t total_at(const struct busy_history *history, int64_t time_ns)
{
    if (time_ns >= history->since_ns)
        return history->total_ns - GREATER(history->until_ns - time_ns, 0);
    const struct busy_note *notes = history->notes.items;
    size_t low = 0, high = history->notes.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (notes[middle].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return 0;
    struct busy_note before = notes[low - 1];
    struct busy_note after =
        low < history->notes.count
            ? notes[low]
            : (struct busy_note){history->since_ns, total_at(history, history->since_ns)};
    double share = (double)(time_ns - before.time_ns) / (double)(after.time_ns - before.time_ns);
    return before.total_ns + (int64_t)(share * (double)(after.total_ns - before.total_ns));
}

/* Drops every other one of the older half. */
static void thin_out(struct busy_history *history)
{
    size_t kept = 0;
    for (size_t i = 0; i < history->notes.count; i += i < MOST_NOTES / 2 ? 2 : 1)
        history->notes.items[kept++] = history->notes.items[i];
    history->notes.count = kept;
}

int64_t busy_history_between(struct busy_history *history, int64_t start_ns, int64_t end_ns)
{
    if (!history->began)
        return 0;
    int64_t total_ns = total_at(history, end_ns), busy_ns = total_ns - total_at(history, start_ns);
    if (history->notes.count == MOST_NOTES)
        thin_out(history);
    if (end_ns > history->notes.items[history->notes.count - 1].time_ns)
        VECTOR_PUSH(&history->notes, (struct busy_note){end_ns, total_ns});
    return GREATER(LESSER(busy_ns, end_ns - start_ns), 0);
}
