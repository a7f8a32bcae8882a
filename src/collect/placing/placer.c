#include "collect/placing/placer.h"

#include "base/macros.h"
#include "collect/placing/backlog.h"
#include "format/dependency.h"
#include "format/light.h"
#include "tracker/calls.h"

#include <string.h>

/* A wait that returns sooner found its work done, and a longer one returns this long after it. */
#define PROMPT_WAIT_NS (10 * MICROSECOND_NS)
#define WAKING_NS 2500

#define WATERMARK_EVERY_NS (50 * MILLISECOND_NS)
/* A thread can be put aside between a launch's end and its record of the work. */
#define WATERMARK_MARGIN_NS (20 * MILLISECOND_NS)
#define UNUSED_QUEUE_NS (10 * SECOND_NS)
#define FAR_NS (INT64_MAX / 8)

enum { MOST_QUEUES_IN_TURN = 1 << 10 };

/* Threads are drained one after another, so their records are put in order of time first. */
struct arrival {
    int64_t time_ns;
    uint32_t number;
    union {
        struct record header;
        struct queued_work_record queued;
        struct queue_fact_record fact;
        struct dependency_record dependency;
        struct planned_node_record planned;
        struct graph_end_record graph_end;
    };
};

struct timing_arrival {
    struct timing_record record;
    struct node_timings *nodes;
};

struct placer {
    struct placing placing;
    VECTOR(struct arrival) arrivals;
    VECTOR(struct timing_arrival) timings;
    struct node_timings *next_nodes;
    bool is_in_order, has_ended_graphs;
    struct map backlogs_by_queue, graphs_by_id, paired_clocks;
    struct list backlogs;
    int64_t latest_launch_ns, watermark_ns, watermarked_at_ns;
};

static int64_t bounded(int64_t time_ns)
{
    return LESSER(GREATER(time_ns, -FAR_NS), FAR_NS);
}

static struct backlog *backlog_of(struct placer *placer, uint32_t queue_id, int64_t time_ns)
{
    struct backlog *backlog = map_get(&placer->backlogs_by_queue, queue_id);
    const struct placing_output *output = &placer->placing.output;
    const struct queue_record *queue =
        backlog ? NULL : output_definition(output, RECORD_queue, queue_id);
    if (!queue)
        return backlog;
    backlog = NEW(struct backlog);
    *backlog =
        (struct backlog){&placer->placing, queue_id, queue->context, .free_ns = -(double)FAR_NS};
    map_put(&placer->backlogs_by_queue, queue_id, backlog);
    list_append(&placer->backlogs, &backlog->link);
    uint32_t clock = queue->clock;
    if (!map_get(&placer->paired_clocks, clock)) {
        map_put(&placer->paired_clocks, clock, placer);
        output_record(output, RECORD(clock_pair, .clock = clock, .time = time_ns,
                                     .ticks = placed_ticks((double)time_ns)));
    }
    return backlog;
}

static void take_queued(struct placer *placer, const struct queued_work_record *queued)
{
    struct placing *placing = &placer->placing;
    int64_t began_ns = bounded(queued->began);
    struct backlog *backlog = backlog_of(placer, queued->queue, began_ns);
    const struct work_record *work = output_definition(&placing->output, RECORD_work, queued->work);
    if (!backlog || !work)
        return;
    struct graph_lengths *graph =
        queued->graph ? map_get(&placer->graphs_by_id, queued->graph) : NULL;
    if (graph && !graph->first_replay_ns)
        graph->first_replay_ns = placing->now_ns;
    if (graph)
        graph->unplaced_replays++;
    backlog_add(backlog,
                &(struct item){
                    .timing = queued->timed ? TIMING_AWAITED : TIMING_NONE,
                    .is_replay = work->kind == OPERATION_GRAPH,
                    .work = queued->work,
                    .launch = queued->launch,
                    .bytes = queued->bytes,
                    .began_ns = began_ns,
                    .ready_ns = GREATER(bounded(queued->time), began_ns),
                    .fellows = fellows_of(queued->work, work, queued->bytes, backlog->earlier),
                    .graph = graph,
                    .graph_changes = graph ? graph_change_count(graph) : 0,
                });
    placer->latest_launch_ns = GREATER(placer->latest_launch_ns, began_ns);
}

static void add_wait(struct placer *placer, uint32_t queue, struct item item)
{
    struct backlog *backlog = backlog_of(placer, queue, item.ready_ns);
    if (backlog)
        backlog_add(backlog, &item);
    else
        queue_point_release(item.point);
}

static void take_queue_wait(struct placer *placer, const struct dependency_record *wait)
{
    int64_t time_ns = bounded(wait->time);
    struct item item = {ITEM_HOLD, .began_ns = time_ns, .ready_ns = time_ns};
    struct backlog *source = map_get(&placer->backlogs_by_queue, wait->source);
    /* Following a chain of queues takes stack. */
    if (wait->awaits == AWAITS_QUEUE && placer->backlogs.count < MOST_QUEUES_IN_TURN) {
        item.kind = ITEM_AWAITS_POINT;
        if (!source || !(item.point = backlog_point(source, wait->until)))
            return; /* that work ended before the wait was made */
    }
    add_wait(placer, wait->queue, item);
}

static struct known_end end_of_wait(int64_t began_ns, int64_t time_ns)
{
    if (bounded(time_ns) - bounded(began_ns) < PROMPT_WAIT_NS)
        return (struct known_end){END_BY, (double)bounded(time_ns)};
    return (struct known_end){END_AWAITED, (double)(bounded(time_ns) - WAKING_NS)};
}

/* Only if one queue had work is it known which ended last. */
static void take_context_wait(struct placer *placer, const struct dependency_record *wait)
{
    size_t busy = 0;
    LIST_EACH (struct backlog, backlog, &placer->backlogs)
        busy += backlog->context == wait->context &&
                backlog_count_by(backlog, wait->until) > backlog->finished;
    struct known_end end = end_of_wait(wait->since, wait->time);
    end.kind = busy > 1 ? END_BY : end.kind;
    LIST_EACH (struct backlog, backlog, &placer->backlogs)
        if (backlog->context == wait->context)
            backlog_anchor(backlog, backlog_count_by(backlog, wait->until), end);
}

static void take_dependency(struct placer *placer, const struct dependency_record *wait)
{
    struct backlog *source = map_get(&placer->backlogs_by_queue, wait->source);
    if (wait->waiter != WAITER_CALL)
        take_queue_wait(placer, wait);
    else if (wait->awaits == AWAITS_CONTEXT)
        take_context_wait(placer, wait);
    else if (wait->awaits == AWAITS_QUEUE && source)
        backlog_anchor(source, backlog_count_by(source, wait->until),
                       end_of_wait(wait->since, wait->time));
}

static void take_fact(struct placer *placer, const struct queue_fact_record *fact)
{
    struct backlog *backlog = map_get(&placer->backlogs_by_queue, fact->queue);
    uint64_t count = backlog ? backlog_count_by(backlog, fact->began) : 0;
    int64_t time_ns = bounded(fact->time);
    if (fact->fact == FACT_HELD)
        add_wait(placer, fact->queue,
                 (struct item){ITEM_HOLD, .began_ns = time_ns, .ready_ns = time_ns});
    else if (fact->fact == FACT_FLUSHED)
        placer->placing.is_urgent = true;
    else if (backlog && fact->fact == FACT_QUEUE_DONE)
        backlog_anchor(backlog, count, end_of_wait(fact->began, time_ns));
    else if (backlog && fact->fact == FACT_FOUND_DONE)
        backlog_anchor(backlog, count, (struct known_end){END_BY, (double)time_ns});
    else if (backlog && fact->fact == FACT_UNWATCHED)
        backlog_anchor(backlog, count, (struct known_end){END_UNKNOWN});
    else if (backlog && fact->fact == FACT_FAILED)
        backlog->has_failed = true;
}

static void take_arrival(struct placer *placer, const struct arrival *arrival)
{
    struct graph_lengths *graph;
    if (arrival->header.kind == RECORD_queued_work) {
        take_queued(placer, &arrival->queued);
    } else if (arrival->header.kind == RECORD_queue_fact) {
        take_fact(placer, &arrival->fact);
    } else if (arrival->header.kind == RECORD_dependency) {
        take_dependency(placer, &arrival->dependency);
    } else if (arrival->header.kind == RECORD_graph_end) {
        if ((graph = map_get(&placer->graphs_by_id, arrival->graph_end.graph)))
            graph->has_ended = placer->has_ended_graphs = true;
    } else if ((graph = map_get(&placer->graphs_by_id, arrival->planned.graph))) {
        graph_note_change(graph, &arrival->planned);
        if (!graph->unplaced_replays)
            graph_catch_up(graph, &placer->placing.output, graph_change_count(graph));
    }
}

static void take_timing(struct placer *placer, struct timing_arrival *arrival)
{
    const struct timing_record *timing = &arrival->record;
    struct backlog *backlog = backlog_of(placer, timing->queue, placer->placing.now_ns);
    struct operation_times timed = tracker_operation_times(
        splitter_tracker(placer->placing.output.splitter),
        &(struct operation_record){.start = timing->start,
                                   .end = timing->end ? timing->end : timing->start},
        timing->clock, NULL);
    if (backlog && !(timed.flags & OPERATION_INVALID))
        backlog_take_timing(backlog, timing, bounded(timed.start_ns), bounded(timed.end_ns),
                            arrival->nodes);
    else
        node_timings_free(arrival->nodes);
}

static void arrive(struct placer *placer, const struct record *record, int64_t time_ns)
{
    size_t count = placer->arrivals.count;
    placer->is_in_order =
        !count || (placer->is_in_order && placer->arrivals.items[count - 1].time_ns <= time_ns);
    VECTOR_PUSH(&placer->arrivals, (struct arrival){time_ns, (uint32_t)count});
    memcpy(&placer->arrivals.items[count].header, record, record_layout(record->kind)->size);
}

static void note_graph(struct placer *placer, uint64_t id)
{
    if (map_get(&placer->graphs_by_id, id))
        return;
    struct graph_lengths *graph = NEW(struct graph_lengths);
    graph->id = id;
    map_put(&placer->graphs_by_id, id, graph);
}

static void take_node_timing(struct placer *placer, const struct node_timing_record *timing)
{
    if (!placer->next_nodes)
        placer->next_nodes = NEW(struct node_timings);
    if (placer->next_nodes->all.count < LIMIT_PLANNED_NODES)
        VECTOR_PUSH(&placer->next_nodes->all, *timing);
}

static int64_t oldest_unplaced_ns(const struct placer *placer, int64_t time_ns)
{
    LIST_EACH (struct backlog, backlog, &placer->backlogs)
        if (!backlog_is_empty(backlog))
            time_ns = LESSER(time_ns, backlog->items.items[backlog->placed].began_ns);
    return time_ns;
}

/* One of the other engine's must not pass the work that waits here. */
static bool holds_watermark(const struct placer *placer, const struct watermark_record *watermark)
{
    return watermark->api == API_CUDA && oldest_unplaced_ns(placer, INT64_MAX) < watermark->time;
}

/* The process's other APIs have dependencies too, and so has the other engine. */
static bool is_of_placed_work(struct splitter *splitter, const struct dependency_record *wait)
{
    if (wait->waiter == WAITER_CALL)
        return wait->awaits != AWAITS_CONTEXT || !wait->device;
    const struct placing_output output = {splitter};
    const struct queue_record *queue = output_definition(&output, RECORD_queue, wait->queue);
    const struct clock_record *clock =
        queue ? output_definition(&output, RECORD_clock, queue->clock) : NULL;
    return clock && clock->api == API_CUDA && clock->key == PLACED_CLOCK_KEY;
}

bool placer_take(struct placer **place, struct splitter *splitter, uint32_t speaker,
                 const struct record *record)
{
    struct placer *placer = *place;
    if (record->kind == RECORD_watermark)
        return placer && holds_watermark(placer, RECORD_AS(watermark, record));
    if (record->kind == RECORD_graph_end &&
        !(placer && map_get(&placer->graphs_by_id, RECORD_AS(graph_end, record)->graph)))
        return false;
    if (record->kind == RECORD_dependency &&
        !((placer || RECORD_AS(dependency, record)->waiter != WAITER_CALL) &&
          is_of_placed_work(splitter, RECORD_AS(dependency, record))))
        return false;
    if (!placer) {
        *place = placer = NEW(struct placer);
        placer->placing.output = (struct placing_output){splitter, speaker};
    }
    if (record->kind == RECORD_node_timing) {
        take_node_timing(placer, RECORD_AS(node_timing, record));
    } else if (record->kind == RECORD_timing) {
        VECTOR_PUSH(&placer->timings,
                    (struct timing_arrival){*RECORD_AS(timing, record), placer->next_nodes});
        placer->next_nodes = NULL;
    } else if (record->kind == RECORD_planned_node) {
        note_graph(placer, RECORD_AS(planned_node, record)->graph);
        arrive(placer, record, RECORD_AS(planned_node, record)->time);
    } else if (record->kind == RECORD_dependency) {
        arrive(placer, record, RECORD_AS(dependency, record)->time);
        return false;
    } else {
        arrive(placer, record,
               record->kind == RECORD_queued_work  ? RECORD_AS(queued_work, record)->time
               : record->kind == RECORD_queue_fact ? RECORD_AS(queue_fact, record)->time
                                                   : RECORD_AS(graph_end, record)->time);
    }
    return true;
}

static int by_time(const void *a, const void *b)
{
    const struct arrival *left = a, *right = b;
    return left->time_ns != right->time_ns ? COMPARE(left->time_ns, right->time_ns)
                                           : COMPARE(left->number, right->number);
}

static void take_arrivals(struct placer *placer)
{
    if (!placer->is_in_order)
        VECTOR_SORT(&placer->arrivals, by_time);
    VECTOR_EACH (arrival, &placer->arrivals)
        take_arrival(placer, arrival);
    VECTOR_EACH (timing, &placer->timings)
        take_timing(placer, timing);
    placer->arrivals.count = placer->timings.count = 0;
}

static void remove_backlog(struct placer *placer, struct backlog *backlog)
{
    map_remove(&placer->backlogs_by_queue, backlog->queue);
    list_remove(&placer->backlogs, &backlog->link);
    backlog_free(backlog);
}

/* A reader needs a graph's plan until its last replay. */
static void end_graphs(struct placer *placer, bool all)
{
    VECTOR(struct graph_lengths *) ended = {0};
    placer->has_ended_graphs = false;
    MAP_EACH (slot, &placer->graphs_by_id) {
        struct graph_lengths *graph = slot->value;
        if (all || (graph->has_ended && !graph->unplaced_replays))
            VECTOR_PUSH(&ended, graph);
        else
            placer->has_ended_graphs |= graph->has_ended;
    }
    VECTOR_EACH (graph, &ended) {
        if ((*graph)->has_ended)
            output_record(&placer->placing.output,
                          RECORD(graph_end, .time = placer->placing.now_ns, .graph = (*graph)->id));
        map_remove(&placer->graphs_by_id, (*graph)->id);
        graph_lengths_free(*graph);
    }
    VECTOR_FREE(&ended);
}

static void write_watermark(struct placer *placer)
{
    int64_t now_ns = placer->placing.now_ns;
    int64_t time_ns = oldest_unplaced_ns(placer, now_ns - WATERMARK_MARGIN_NS);
    if (placer->watermark_ns > placer->latest_launch_ns || time_ns <= placer->watermark_ns ||
        now_ns - placer->watermarked_at_ns < WATERMARK_EVERY_NS)
        return;
    output_record(&placer->placing.output, RECORD(watermark, .api = API_CUDA, .time = time_ns));
    placer->watermark_ns = time_ns;
    placer->watermarked_at_ns = now_ns;
}

static void settle_backlogs(struct placer *placer, int64_t now_ns, bool is_last)
{
    placer->placing.now_ns = now_ns;
    placer->placing.is_urgent = is_last;
    take_arrivals(placer);
    LIST_EACH (struct backlog, backlog, &placer->backlogs) {
        placer->placing.is_urgent |= backlog->has_failed;
        backlog_settle(backlog);
    }
    LIST_EACH (struct backlog, backlog, &placer->backlogs) {
        if (is_last || backlog->has_failed)
            backlog_abandon(backlog);
        backlog->has_failed = false;
        if (is_last || (backlog_is_empty(backlog) && now_ns - backlog->used_ns > UNUSED_QUEUE_NS))
            remove_backlog(placer, backlog);
    }
}

void placer_advance(struct placer *placer, int64_t now_ns)
{
    settle_backlogs(placer, now_ns, false);
    if (placer->has_ended_graphs)
        end_graphs(placer, false);
    write_watermark(placer);
}

void placer_close(struct placer *placer, int64_t now_ns)
{
    settle_backlogs(placer, now_ns, true);
    end_graphs(placer, true);
    node_timings_free(placer->next_nodes);
    lengths_free(&placer->placing.lengths);
    struct map *maps[] = {&placer->backlogs_by_queue, &placer->graphs_by_id,
                          &placer->paired_clocks};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    VECTOR_FREE(&placer->arrivals);
    VECTOR_FREE(&placer->timings);
    free(placer);
}
