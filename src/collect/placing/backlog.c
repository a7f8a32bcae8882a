#include "collect/placing/backlog.h"

#include "base/macros.h"
#include "format/light.h"

#include <assert.h>
#include <string.h>

/* The process reads its stamps ten times a second, so one that is this much later was lost. */
#define TIMING_PATIENCE_NS SECOND_NS
/* A graph's first replays wait this long for its nodes to be timed. */
#define NODES_PATIENCE_NS SECOND_NS
#define OVERDUE_NS (250 * MILLISECOND_NS)
/* A timed launch that starts later than this after its call was waiting for the work ahead. */
#define PROMPT_START_NS (15 * MICROSECOND_NS)
/* A large graph starts while its call is still handing it over. */
#define REPLAY_READY_NS (50 * MICROSECOND_NS)

enum { MOST_ITEMS = 1 << 18, ROUGH_PARTS = 10 };

void queue_point_release(struct queue_point *point)
{
    if (point && !--point->holders)
        free(point);
}

static uint64_t number_of(const struct backlog *backlog, const struct item *item)
{
    return backlog->first_number + (uint64_t)(item - backlog->items.items);
}

uint64_t backlog_add(struct backlog *backlog, const struct item *item)
{
    VECTOR_PUSH(&backlog->items, *item);
    backlog->used_ns = backlog->placing->now_ns;
    return backlog->first_number + backlog->items.count - 1;
}

uint64_t backlog_count_by(const struct backlog *backlog, int64_t time_ns)
{
    size_t count = backlog->items.count;
    while (count > backlog->placed && backlog->items.items[count - 1].ready_ns > time_ns)
        count--;
    return backlog->first_number + count;
}

struct queue_point *backlog_point(struct backlog *backlog, int64_t time_ns)
{
    uint64_t count = backlog_count_by(backlog, time_ns);
    if (count <= backlog->first_number + backlog->placed)
        return NULL;
    struct item *item = &backlog->items.items[count - backlog->first_number - 1];
    if (!item->own_point) {
        item->own_point = NEW(struct queue_point);
        *item->own_point = (struct queue_point){
            1, backlog, count - 1, count <= backlog->forecast_count, item->forecast_ns};
    }
    item->own_point->holders++;
    return item->own_point;
}

void backlog_anchor(struct backlog *backlog, uint64_t count, struct known_end end)
{
    if (count <= backlog->first_number + backlog->placed)
        return;
    assert(count - backlog->first_number <= backlog->items.count);
    struct item *last = &backlog->items.items[count - backlog->first_number - 1];
    if (!last->is_anchor || last->end.kind == END_UNKNOWN ||
        (end.kind != END_UNKNOWN && end.time_ns < last->end.time_ns))
        last->end = end;
    last->is_anchor = true;
    if (end.kind != END_UNKNOWN)
        backlog->finished = GREATER(backlog->finished, count);
}

static int64_t ready_ns_of(const struct item *item)
{
    return item->is_replay ? LESSER(item->ready_ns, item->began_ns + REPLAY_READY_NS)
                           : item->ready_ns;
}

/* Timings come in the order of their launches, but for twins', so the search goes on from the last.
 */
static struct item *find_awaited(struct backlog *backlog, uint64_t launch)
{
    size_t count = backlog->items.count - backlog->placed;
    size_t from = backlog->timed > backlog->first_number + backlog->placed
                      ? backlog->timed - backlog->first_number - backlog->placed
                      : 0;
    for (size_t i = 0; i < count; i++) {
        struct item *item = &backlog->items.items[backlog->placed + (from + i) % count];
        if (item->launch == launch &&
            (item->timing == TIMING_AWAITED || item->timing == TIMING_STARTED)) {
            backlog->timed = number_of(backlog, item);
            return item;
        }
    }
    return NULL;
}

static void learn(struct backlog *backlog, struct item *item, bool is_rough)
{
    double error_ns = item->error_ns;
    if (is_rough) { /* its work did not start before its call had queued it */
        item->start_ns = LESSER(GREATER(item->start_ns, ready_ns_of(item)), item->end_ns);
        error_ns += (double)(item->ready_ns - ready_ns_of(item));
    }
    double length_ns = (double)(item->end_ns - item->start_ns);
    bool is_doubtful = is_rough && error_ns * ROUGH_PARTS > length_ns;
    item->error_ns = whole_error_ns(error_ns);
    lengths_learn(&backlog->placing->lengths, &item->fellows, length_ns, error_ns, is_doubtful);
    if (is_doubtful) {
        item->timing = TIMING_NONE;
        backlog_anchor(backlog, number_of(backlog, item) + 1,
                       (struct known_end){END_BY, (double)item->end_ns});
    }
}

void backlog_take_timing(struct backlog *backlog, const struct timing_record *timing,
                         int64_t start_ns, int64_t end_ns, struct node_timings *nodes)
{
    struct item *item = find_awaited(backlog, timing->launch);
    if (!item || !item->graph || !timing->end) {
        node_timings_free(nodes);
        nodes = NULL;
    }
    if (!item)
        return;
    item->timing = timing->end ? TIMING_KNOWN : TIMING_STARTED;
    item->start_ns = GREATER(start_ns, item->began_ns);
    item->end_ns = item->start_ns + (end_ns - start_ns);
    item->error_ns = timing->error_ns;
    item->lead_ns = timing->lead_ns;
    item->nodes = nodes;
    backlog->finished = GREATER(backlog->finished, number_of(backlog, item) + (timing->end != 0));
    if (nodes)
        graph_learn(item->graph, nodes);
    else if (timing->end && !(timing->flags & TIMING_NODES))
        learn(backlog, item, timing->flags & TIMING_ROUGH);
}

/* ---- Writing ---- */

static void release(struct backlog *backlog, struct item *item, double end_ns)
{
    if (item->own_point)
        *item->own_point =
            (struct queue_point){item->own_point->holders, .has_time = true, .time_ns = end_ns};
    queue_point_release(item->own_point);
    queue_point_release(item->point);
    node_timings_free(item->nodes);
    if (item->graph)
        item->graph->unplaced_replays--;
    backlog->placed++;
}

/* `operation` has the times, the error and the flags. */
static void write_work(struct backlog *backlog, const struct item *item,
                       struct operation_record operation)
{
    struct placing *placing = backlog->placing;
    operation.header = (struct record)RECORD_HEADER(operation);
    operation.work = item->work;
    operation.launch = item->launch;
    operation.bytes = item->bytes;
    operation.queue = backlog->queue;
    if (item->graph) {
        graph_catch_up(item->graph, &placing->output, item->graph_changes);
        if (item->nodes && item->nodes->all.count == item->graph->nodes.count) {
            graph_write_timed(item->graph, &placing->output, item->nodes, &operation);
            return;
        }
        /* One odd replay must not shape the plan of all. */
        struct guess usual = lengths_guess(&placing->lengths, &item->fellows);
        graph_write_plan(item->graph, &placing->output, &placing->lengths,
                         usual.has_basis ? usual.length_ns
                                         : (double)(operation.end - operation.start));
        operation.node = item->graph->id;
        operation.flags |= OPERATION_FOR_NODES;
        operation.error_ns = 0;
    }
    output_record(&placing->output, &operation.header);
}

static void place_timed(struct backlog *backlog, struct item *item)
{
    write_work(backlog, item,
               (struct operation_record){.start = placed_ticks((double)item->start_ns),
                                         .end = placed_ticks((double)item->end_ns),
                                         .error_ns = GREATER(item->error_ns, 1)});
    backlog->free_ns = (double)item->end_ns + item->lead_ns / 3.0;
    release(backlog, item, backlog->free_ns);
}

void backlog_abandon(struct backlog *backlog)
{
    while (!backlog_is_empty(backlog)) {
        struct item *item = &backlog->items.items[backlog->placed];
        if (item->kind == ITEM_WORK) {
            node_timings_free(item->nodes);
            item->nodes = NULL;
            write_work(backlog, item, (struct operation_record){.flags = OPERATION_INVALID});
        }
        release(backlog, item, backlog->free_ns);
    }
}

/* ---- Placing ---- */

static struct guess guess_work(struct backlog *backlog, const struct item *item)
{
    struct guess guess = lengths_guess(&backlog->placing->lengths, &item->fellows);
    struct guess by_nodes = item->graph && !guess.has_basis ? graph_guess(item->graph) : guess;
    return by_nodes.has_basis ? by_nodes : guess;
}

static void forecast(struct backlog *backlog, uint64_t count);

static struct piece piece_of(struct backlog *backlog, const struct item *item)
{
    struct piece piece = {item->kind == ITEM_HOLD ? PIECE_HOLD : PIECE_WAIT, (double)item->began_ns,
                          (double)ready_ns_of(item)};
    struct queue_point *point = item->point;
    if (item->kind == ITEM_WORK) {
        piece.kind = PIECE_WORK;
        piece.guess = guess_work(backlog, item);
    } else if (item->kind == ITEM_AWAITS_POINT) {
        if (point->backlog)
            forecast(point->backlog, point->number + 1);
        piece.kind = point->has_time ? PIECE_WAIT : PIECE_HOLD;
        piece.ready_ns = point->has_time ? fmax(piece.ready_ns, point->time_ns) : piece.ready_ns;
    }
    return piece;
}

/* Passes one item by its guess, which gives its end a first time. */
static double pass(struct item *item, struct piece *piece, double free_ns)
{
    free_ns = item->timing == TIMING_KNOWN ? (double)item->end_ns : piece_follow(piece, free_ns);
    if (item->own_point) {
        item->own_point->has_time = true;
        item->own_point->time_ns = free_ns;
    }
    return item->forecast_ns = free_ns;
}

/* Queues wait for each other in turn, so neither can be placed first. One is placed by a forecast
 * of the other's items below `count`, which waits only for what has been passed already. */
static void forecast(struct backlog *backlog, uint64_t count)
{
    if (backlog->is_passing)
        return;
    backlog->is_passing = true;
    if (backlog->forecast_count <= backlog->first_number + backlog->placed) {
        backlog->forecast_count = backlog->first_number + backlog->placed;
        backlog->forecast_ns = backlog->free_ns;
    }
    for (; backlog->forecast_count < count; backlog->forecast_count++) {
        struct item *item = &backlog->items.items[backlog->forecast_count - backlog->first_number];
        struct piece piece = piece_of(backlog, item);
        backlog->forecast_ns = pass(item, &piece, backlog->forecast_ns);
    }
    backlog->is_passing = false;
}

static void place_stretch(struct backlog *backlog, size_t count, struct known_end end)
{
    double free_ns = backlog->free_ns;
    backlog->pieces.count = 0;
    backlog->is_passing = true;
    for (size_t i = backlog->placed; i < backlog->placed + count; i++) {
        struct piece piece = piece_of(backlog, &backlog->items.items[i]);
        free_ns = pass(&backlog->items.items[i], &piece, free_ns);
        VECTOR_PUSH(&backlog->pieces, piece);
    }
    backlog->is_passing = false;
    backlog->free_ns = pieces_fit(backlog->pieces.items, count, backlog->free_ns, end);
    VECTOR_EACH (piece, &backlog->pieces) {
        struct item *item = &backlog->items.items[backlog->placed];
        uint64_t start = placed_ticks(piece->start_ns);
        if (item->kind == ITEM_WORK)
            write_work(
                backlog, item,
                (struct operation_record){.start = start,
                                          .end = start + whole_ns(piece->guess.length_ns),
                                          .flags = OPERATION_UNTIMED,
                                          .error_ns = whole_error_ns(piece->guess.error_ns)});
        release(backlog, item, piece->start_ns + piece->guess.length_ns);
    }
}

static bool is_lost(struct backlog *backlog, const struct item *item)
{
    const struct placing *placing = backlog->placing;
    if (number_of(backlog, item) >= backlog->finished)
        return backlog->items.count - backlog->placed > MOST_ITEMS;
    if (backlog->blocked != item->launch) {
        backlog->blocked = item->launch;
        backlog->blocked_ns = placing->now_ns;
    }
    return placing->is_urgent || placing->now_ns - backlog->blocked_ns > TIMING_PATIENCE_NS;
}

static bool awaits_nodes(const struct placing *placing, const struct graph_lengths *graph)
{
    return graph && graph->timed_replays < SAMPLES_FOR_A_DEVIATION && !graph->has_ended &&
           !placing->is_urgent && placing->now_ns - graph->first_replay_ns < NODES_PATIENCE_NS;
}

static struct known_end end_before(const struct item *timed)
{
    int64_t free_ns = timed->start_ns - timed->lead_ns;
    bool had_waited = free_ns - ready_ns_of(timed) > PROMPT_START_NS;
    return had_waited ? (struct known_end){END_STAMPED, (double)free_ns}
                      : (struct known_end){END_BY, (double)timed->start_ns};
}

/* Returns whether it placed anything. */
static bool place_next(struct backlog *backlog)
{
    struct item *first = backlog->items.items + backlog->placed;
    for (size_t count = 0; backlog->placed + count < backlog->items.count; count++) {
        struct item *item = first + count;
        if ((item->timing == TIMING_AWAITED || item->timing == TIMING_STARTED) &&
            is_lost(backlog, item))
            item->timing = TIMING_NONE;
        if (item->timing >= TIMING_STARTED && count) {
            place_stretch(backlog, count, end_before(item));
            return true;
        }
        if (item->timing == TIMING_AWAITED || item->timing == TIMING_STARTED ||
            awaits_nodes(backlog->placing, item->graph))
            return false;
        if (item->timing == TIMING_KNOWN) {
            place_timed(backlog, item);
            return true;
        }
        if (item->is_anchor || count == MOST_ITEMS) {
            place_stretch(backlog, count + 1, item->end);
            return true;
        }
    }
    return false;
}

/* Unless it has been seen to start, any before the next timed one may be the one that runs. */
static void name_overdue(struct backlog *backlog)
{
    const struct item *oldest = NULL;
    uint32_t others = 0;
    size_t from = GREATER(backlog->placed, GREATER(backlog->finished, backlog->first_number) -
                                               backlog->first_number);
    for (size_t i = from; i < backlog->items.count; i++) {
        const struct item *item = &backlog->items.items[i];
        if (item->kind != ITEM_WORK)
            continue;
        if (!oldest && (item->launch == backlog->named ||
                        backlog->placing->now_ns - item->began_ns < OVERDUE_NS))
            return;
        others += oldest && !item->timing;
        oldest = oldest ? oldest : item;
        if (item->timing)
            break;
    }
    if (!oldest)
        return;
    backlog->named = oldest->launch;
    output_record(&backlog->placing->output,
                  RECORD(pending, .work = oldest->work, .launch = oldest->launch,
                         .queue = backlog->queue, .others = others));
}

void backlog_settle(struct backlog *backlog)
{
    while (place_next(backlog))
        continue;
    name_overdue(backlog);
    if (backlog->placed < backlog->items.count / 2 || !backlog->placed)
        return;
    backlog->items.count -= backlog->placed;
    memmove(backlog->items.items, backlog->items.items + backlog->placed,
            backlog->items.count * sizeof *backlog->items.items);
    backlog->first_number += backlog->placed;
    backlog->placed = 0;
}

void backlog_free(struct backlog *backlog)
{
    assert(backlog_is_empty(backlog));
    VECTOR_FREE(&backlog->items);
    VECTOR_FREE(&backlog->pieces);
    free(backlog);
}
