/* Copies, fills and maps by where their bytes went, with the bandwidth that they reached. */
#include "analysis/analysis.h"
#include "analysis/histogram.h"

enum transfer { TRANSFER_COPY, TRANSFER_FILL, TRANSFER_MAP, TRANSFER_COUNT };

static const enum operation_kind kinds[] = {OPERATION_COPY, OPERATION_FILL, OPERATION_MAP};

struct route {
    uint64_t count;
    int64_t bytes;
    int64_t timed_bytes; /* of those with usable times */
    struct histogram durations;
};

struct copies {
    struct route routes[TRANSFER_COUNT][MEMORY_KIND_COUNT][MEMORY_KIND_COUNT];
};

static unsigned known_memory(enum memory_kind kind)
{
    return kind < MEMORY_KIND_COUNT ? kind : MEMORY_UNKNOWN;
}

static void add_operation(struct copies *copies, const struct operation *operation)
{
    const struct work *work = operation->work;
    unsigned transfer = 0;
    while (transfer < TRANSFER_COUNT && kinds[transfer] != work->kind)
        transfer++;
    if (transfer == TRANSFER_COUNT || operation->flags & OPERATION_SHADOW)
        return;
    struct route *route =
        &copies->routes[transfer][known_memory(work->source)][known_memory(work->destination)];
    int64_t bytes = (int64_t)LESSER(operation->bytes, INT64_MAX);
    route->count++;
    route->bytes = sum_bounded(route->bytes, bytes);
    if (!(operation->flags & OPERATION_INVALID)) {
        route->timed_bytes = sum_bounded(route->timed_bytes, bytes);
        histogram_add(&route->durations, operation_duration_ns(operation));
    }
}

static HOT_LOOP void add_copies(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    for (size_t i = 0, count = batch->operation_count; i < count; i++)
        if (batch_operation(batch, i)->work->kind != OPERATION_KERNEL)
            add_operation(state, batch->operations[i]);
}

static void close_copies(void *state)
{
    struct copies *copies = state;
    for (unsigned transfer = 0; transfer < TRANSFER_COUNT; transfer++)
        for (unsigned from = 0; from < MEMORY_KIND_COUNT; from++)
            for (unsigned to = 0; to < MEMORY_KIND_COUNT; to++)
                histogram_free(&copies->routes[transfer][from][to].durations);
}

enum { LABEL, KIND, FROM, TO, TOTAL, COUNT, INVALID, BYTES, MEAN_BYTES, MEDIAN, P99, BANDWIDTH };

static const struct column columns[] = {
    [LABEL] = {NULL, "transfer", COLUMN_TEXT},
    [KIND] = {"kind", NULL, COLUMN_TEXT},
    [FROM] = {"source", NULL, COLUMN_TEXT},
    [TO] = {"destination", NULL, COLUMN_TEXT},
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION},
    [COUNT] = {"count", "count", COLUMN_COUNT},
    [INVALID] = {"invalid", NULL, COLUMN_COUNT},
    [BYTES] = {"bytes", "bytes", COLUMN_BYTES},
    [MEAN_BYTES] = {NULL, "each", COLUMN_BYTES, 1},
    [MEDIAN] = {"median_ns", "median", COLUMN_DURATION, 2},
    [P99] = {"p99_ns", "p99", COLUMN_DURATION, 3},
    [BANDWIDTH] = {"bytes_per_second", "bandwidth", COLUMN_BYTE_RATE},
};

static void add_row(struct table *table, const struct route *route, enum operation_kind kind,
                    unsigned from, unsigned to)
{
    struct row *row = table_add_row(table);
    if (from && kind == OPERATION_COPY)
        row_set_format(row, LABEL, "%s to %s", memory_kind_name(from), memory_kind_name(to));
    else if (from)
        row_set_format(row, LABEL, "%s %s to %s", operation_kind_name(kind), memory_kind_name(from),
                       memory_kind_name(to));
    else
        row_set_format(row, LABEL, "%s %s", operation_kind_name(kind),
                       to ? memory_kind_name(to) : "");
    row_set_text(row, KIND, operation_kind_name(kind));
    row_set_text(row, FROM, memory_kind_name(from));
    row_set_text(row, TO, memory_kind_name(to));
    row_set_integer(row, TOTAL, route->durations.total);
    row_set_integer(row, COUNT, (int64_t)route->count);
    row_set_integer(row, INVALID, (int64_t)(route->count - route->durations.count));
    row_set_integer(row, BYTES, route->bytes);
    row_set_integer(row, MEAN_BYTES, route->bytes / (int64_t)route->count);
    if (route->durations.count) {
        row_set_integer(row, MEDIAN, histogram_quantile(&route->durations, 0.5));
        row_set_integer(row, P99, histogram_quantile(&route->durations, 0.99));
    }
    /* A map may move nothing, where the host and the device share their memory. */
    if (route->timed_bytes && kind != OPERATION_MAP)
        row_set_ratio(row, BANDWIDTH, (double)route->timed_bytes * 1e9,
                      (double)route->durations.total);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    (void)analysis;
    const struct copies *copies = state;
    struct table *table = table_new("Copies", columns, COUNT_OF(columns));
    for (unsigned transfer = 0; transfer < TRANSFER_COUNT; transfer++)
        for (unsigned from = 0; from < MEMORY_KIND_COUNT; from++)
            for (unsigned to = 0; to < MEMORY_KIND_COUNT; to++)
                if (copies->routes[transfer][from][to].count)
                    add_row(table, &copies->routes[transfer][from][to], kinds[transfer], from, to);
    table_sort(table, TOTAL);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO, "No copies or fills were recorded.");
    return table;
}

static const struct fold fold = {
    .size = sizeof(struct copies),
    .add = add_copies,
    .takes_parts = true,
    .close = close_copies,
};

const struct view view_copies = {
    .name = "copies",
    .summary = "copies and fills by direction, with bandwidth",
    .order = 40,
    .presence = VIEW_IF_ANY,
    .fold = &fold,
    .table = make_table,
};
