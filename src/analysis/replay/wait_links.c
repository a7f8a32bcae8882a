/* Links the end of each call to the work that it waited for. */
#include "analysis/histogram.h"
#include "analysis/replay/turns.h"

/* By how much work may seem to end after the wait for it, since the two clocks differ. */
#define CLOCK_SLACK_NS (20 * MICROSECOND_NS)

enum {
    /* Launches that a CUDA stream takes before the next one blocks, unless a tape shows fewer. */
    QUEUE_DEPTH = 1024,
    LEAST_FULL_QUEUE = 8,
};

static bool is_certain_to_wait(const struct kept_call *call)
{
    return call->kind == CALL_WAIT && !(call->flags & CALL_FAILED);
}

/* The last that the queue was given before the call and that had ended by its end. */
static const struct turn *ended_turn(const struct queue_turns *queue, const struct turn *last,
                                     int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = last ? (size_t)(last - queue->turns.items) + 1 : 0; low < high;) {
        size_t middle = (low + high) / 2;
        if (queue->turns.items[middle].done_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &queue->turns.items[low - 1] : NULL;
}

/* A wait that left no work undone is taken to have waited for all of it, which is nearly sure. One
 * that did is a guess: it waited for what ended meanwhile. */
static void infer_wait(struct turns *turns, uint32_t position)
{
    struct replay *replay = turns->replay;
    const struct kept_call *call = &replay->stretch->calls.items[position];
    bool left_work = false;
    for (struct queue_turns *queue = NULL;
         (queue = next_queue_of(turns, call->thread->process, queue));) {
        const struct turn *last = turn_given_by(queue, call->start_ns - 1);
        bool drained = last && last->done_ns <= sum_bounded(call->end_ns, CLOCK_SLACK_NS);
        const struct turn *ended = drained ? last : ended_turn(queue, last, call->end_ns);
        left_work |= last && !drained;
        if (ended && (drained || ended->done_ns > call->start_ns))
            graph_link(&replay->graph, ended->done, call_end(position), EDGE_WAKE, true);
    }
    replay->unknowns[UNKNOWN_WAIT] += left_work;
}

static void link_wait(struct turns *turns, uint32_t position)
{
    struct replay *replay = turns->replay;
    const struct kept_call *call = &replay->stretch->calls.items[position];
    const struct queue_turns *queue = turns_of(turns, call->queue);
    const struct turn *last = turn_given_by(queue, call->start_ns - 1);
    if (!call->queue) {
        infer_wait(turns, position);
    } else if (last && last->done_ns > sum_bounded(call->end_ns, CLOCK_SLACK_NS)) {
        last = ended_turn(queue, last, call->end_ns);
        graph_link(&replay->graph, last ? last->done : NONE, call_end(position), EDGE_WAKE, true);
        replay->unknowns[UNKNOWN_WAIT]++;
    } else if (last) {
        graph_link(&replay->graph, last->done, call_end(position), EDGE_WAKE, false);
    }
}

/* Freeing memory, for one, waits for the device without saying so. It shows by lasting until just
 * after some queue has run dry. */
static bool link_hidden_wait(struct turns *turns, uint32_t position)
{
    const struct kept_call *call = &turns->replay->stretch->calls.items[position];
    int64_t length_ns = call->end_ns - call->start_ns;
    bool waits = false;
    for (struct queue_turns *queue = NULL;
         length_ns > CLOCK_SLACK_NS &&
         (queue = next_queue_of(turns, call->thread->process, queue));) {
        const struct turn *last = turn_given_by(queue, call->start_ns - 1);
        if (last && last->done_ns <= call->end_ns && last->done_ns > call->end_ns - length_ns / 4) {
            graph_link(&turns->replay->graph, last->done, call_end(position), EDGE_WAKE, true);
            waits = true;
        }
    }
    return waits;
}

/* The driver stages pageable memory, so such a copy returns when most of it is done. */
static bool awaits_own_work(const struct replay *replay, const struct turn *turn)
{
    const struct kept_call *call = &replay->stretch->calls.items[turn->call];
    const struct work *work = replay->stretch->operations.items[turn->first_operation].work;
    bool is_staged = work->source == MEMORY_PAGEABLE || work->destination == MEMORY_PAGEABLE;
    if (call->flags & CALL_BLOCKING && turn->end_ns <= sum_bounded(call->end_ns, CLOCK_SLACK_NS))
        return true;
    return (call->flags & CALL_BLOCKING || is_staged) &&
           call->end_ns - turn->start_ns > (turn->end_ns - turn->start_ns) / 2;
}

/* How many of the queue's earlier turns were not done when each was given. */
static size_t backlog_at(const struct queue_turns *queue, size_t position, size_t *done)
{
    while (*done < position &&
           queue->turns.items[*done].done_ns <= queue->turns.items[position].given_ns)
        ++*done;
    return position - *done;
}

/* A launch that takes long while its queue is about as full as it ever gets has waited for room. */
static void link_launch_ends(struct replay *replay, const struct queue_turns *queue, bool *is_held)
{
    size_t deepest = 0;
    for (size_t i = 0, done = 0; i < queue->turns.count; i++) {
        size_t backlog = backlog_at(queue, i, &done);
        deepest = GREATER(deepest, backlog);
    }
    size_t depth = GREATER(deepest + 1, QUEUE_DEPTH);
    for (size_t i = 0, done = 0; i < queue->turns.count; i++) {
        const struct turn *turn = &queue->turns.items[i];
        size_t backlog = backlog_at(queue, i, &done);
        if (turn->call == NONE || turn->first_operation == NONE)
            continue;
        const struct kept_call *call = &replay->stretch->calls.items[turn->call];
        if (awaits_own_work(replay, turn)) {
            graph_link(&replay->graph, turn->own_end, call_end(turn->call), EDGE_WAKE, false);
            replay->calls[turn->call].waits = true;
            continue;
        }
        bool seems_held = backlog >= LEAST_FULL_QUEUE && backlog * 4 >= deepest * 3 &&
                          call->end_ns - call->start_ns > 2 * replay->launch_ns;
        const struct turn *freed = seems_held ? ended_turn(queue, turn - 1, call->end_ns) : NULL;
        is_held[turn->call] = freed && freed->done_ns > call->start_ns;
        if (!is_held[turn->call])
            freed = i >= depth && queue->queue->api == API_CUDA ? turn - depth : NULL;
        if (freed)
            graph_link(&replay->graph, freed->done, call_end(turn->call), EDGE_ROOM, false);
    }
}

void link_calls_to_work(struct turns *turns)
{
    struct replay *replay = turns->replay;
    const struct kept_stretch *stretch = replay->stretch;
    bool *is_held = memory_zeroed(stretch->calls.count + 1, sizeof *is_held);
    VECTOR_EACH (each, &stretch->dependencies) {
        uint32_t call = each->record.waiter == WAITER_CALL
                            ? replay_find_call(replay, each->thread, each->record.since)
                            : NONE;
        if (call == NONE)
            continue;
        replay->calls[call].waits = true;
        if (!link_awaited(turns, each, call_end(call), EDGE_WAKE)) {
            link_hidden_wait(turns, call);
            replay->unknowns[UNKNOWN_WAIT]++;
        }
    }
    VECTOR_EACH (queue, &turns->queues)
        link_launch_ends(replay, queue, is_held);
    for (uint32_t i = 0; i < stretch->calls.count; i++) {
        const struct kept_call *call = &stretch->calls.items[i];
        struct call_facts *facts = &replay->calls[i];
        if (!facts->waits && is_certain_to_wait(call)) {
            link_wait(turns, i);
            facts->waits = true;
        } else if (!facts->waits && !call->launch_id && call->kind != CALL_COMMUNICATE &&
                   call->kind != CALL_COLLECT_GARBAGE) {
            facts->waits = link_hidden_wait(turns, i);
        }
        if (call->kind != CALL_COMMUNICATE)
            graph_link(&replay->graph, call_start(i), call_end(i),
                       is_held[i]     ? EDGE_HELD_LAUNCH
                       : facts->waits ? EDGE_WAIT_CALL
                                      : EDGE_CALL,
                       false);
    }
    free(is_held);
}
