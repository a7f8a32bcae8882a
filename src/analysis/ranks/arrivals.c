#include "analysis/ranks/arrivals.h"

#include "base/files.h"
#include "base/scratch_file.h"
#include "timeline/order.h"

#include <string.h>
#include <unistd.h>

enum { MOST_HELD = 1 << 14, READ_AT_A_TIME = 16 };

struct part_reader {
    size_t next, end; /* positions in the log */
    size_t given, count;
    struct arrival arrivals[READ_AT_A_TIME];
};

static void write_held(struct arrival_log *log)
{
    if (!log->has_file)
        log->has_file = (log->file = scratch_file_open()) >= 0;
    log->cannot_write = !log->has_file || !file_write_all(log->file, log->held.items,
                                                          log->held.count * sizeof(struct arrival));
    if (log->cannot_write)
        return;
    log->on_disk += log->held.count;
    log->held.count = 0;
}

void arrival_log_add(struct arrival_log *log, const struct arrival *arrival)
{
    if (log->held.count == MOST_HELD && !log->cannot_write)
        write_held(log);
    VECTOR_PUSH(&log->held, *arrival);
}

void arrival_log_end_part(struct arrival_log *log)
{
    VECTOR_PUSH(&log->part_ends, log->on_disk + log->held.count);
}

static bool refill(const struct arrival_log *log, struct part_reader *reader)
{
    bool is_on_disk = reader->next < log->on_disk;
    size_t end = is_on_disk ? LESSER(reader->end, log->on_disk) : reader->end;
    size_t count = LESSER(end - reader->next, (size_t)READ_AT_A_TIME);
    size_t size = count * sizeof(struct arrival);
    if (!count)
        return false;
    if (!is_on_disk)
        memcpy(reader->arrivals, log->held.items + (reader->next - log->on_disk), size);
    else if (pread(log->file, reader->arrivals, size,
                   (off_t)(reader->next * sizeof(struct arrival))) != (ssize_t)size)
        return false;
    reader->next += reader->count = count;
    reader->given = 0;
    return true;
}

static void line_up(const struct arrival_log *log, struct order *order, struct part_reader *reader)
{
    if (reader->given < reader->count || refill(log, reader))
        order_add_alone(order, reader->arrivals[reader->given].seen_ns, reader);
}

size_t arrival_log_play(struct arrival_log *log,
                        void (*take)(void *context, const struct arrival *arrival), void *context)
{
    size_t left = log->on_disk + log->held.count;
    if (!left)
        return 0;
    struct part_reader *readers = memory_zeroed(log->part_ends.count, sizeof *readers);
    struct order order = {0};
    for (size_t i = 0; i < log->part_ends.count; i++) {
        readers[i].next = i ? log->part_ends.items[i - 1] : 0;
        readers[i].end = log->part_ends.items[i];
        line_up(log, &order, &readers[i]);
    }
    for (struct ordered first; order_take(&order, INT64_MAX, &first, 1); left--) {
        struct part_reader *reader = (struct part_reader *)first.subject;
        take(context, &reader->arrivals[reader->given++]);
        line_up(log, &order, reader);
    }
    order_free(&order);
    free(readers);
    return left;
}

void arrival_log_free(struct arrival_log *log)
{
    if (log->has_file)
        close(log->file);
    VECTOR_FREE(&log->held);
    VECTOR_FREE(&log->part_ends);
}
