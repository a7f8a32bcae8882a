/* The work that was outstanding on each queue when a program hung, faulted or was killed.
 *
 * That is launches that never reported, and operations that reported no times. A device fault takes
 * the times of finished work too, so those are suspects only until something shows that they ran.
 */
#include "analysis/busy.h"
#include "analysis/own_code.h"
#include "analysis/scope_paths.h"
#include "print/units.h"

#include <string.h>

enum { MOST_SUSPECTS = 100000, MOST_WAITS_TOLD = 4 };

/* What is kept of a call. */
struct call_place {
    const struct name *name; /* NULL for no call */
    const struct thread *thread;
    const struct stack *stack;
    const struct scope_path *path;
    int64_t start_ns;
};

struct queue_progress {
    const struct process *process;
    const struct queue *queue; /* NULL for launches that named none */
    int64_t done_ns;           /* what was launched before this has run */
    int64_t ran_ns;            /* the latest launch whose work has times */
    struct call_place failure; /* in a process's own lane: where its launches began to fail */
};

/* Like launches on one queue. */
struct suspect {
    struct queue_progress *lane;
    const struct name *name;
    const struct stack *stack;
    const struct scope_path *path;
    bool untimed; /* else it never reported */
    bool failed;  /* its launch waited for it, and returned an error */
    bool unlinked;
    int64_t count, first_ns, last_ns;
};

struct unfinished {
    struct own_code *own_code;
    struct map lane_by_owner;
    struct queue_progress *last_lane;
    VECTOR(struct queue_progress *) lanes;
    struct dictionary by_key;
    VECTOR(struct suspect *) suspects;
    VECTOR(struct call_place) open_waits;
    struct arena arena;
    bool left_out, has_failures;
};

static APART struct queue_progress *lane_of(struct unfinished *view, const struct process *process,
                                            const struct queue *queue)
{
    uintptr_t owner = queue ? (uintptr_t)queue : (uintptr_t)process;
    struct queue_progress *lane = map_get(&view->lane_by_owner, owner);
    if (UNLIKELY(!lane)) {
        lane = ARENA_NEW(&view->arena, struct queue_progress);
        *lane = (struct queue_progress){process, queue, TIME_UNKNOWN, TIME_UNKNOWN};
        map_put(&view->lane_by_owner, owner, lane);
        VECTOR_PUSH(&view->lanes, lane);
    }
    return lane;
}

static bool is_cleared(const struct suspect *suspect)
{
    const struct queue_progress *lane = suspect->lane;
    return suspect->untimed && !suspect->failed &&
           (suspect->last_ns <= lane->done_ns || suspect->last_ns < lane->ran_ns);
}

static APART void add_suspect(struct unfinished *view, struct suspect added)
{
    const void *key[] = {added.lane, added.name, added.stack,
                         (void *)(uintptr_t)(added.untimed + 2 * added.failed)};
    if (view->suspects.count == MOST_SUSPECTS && !dictionary_find(&view->by_key, key, sizeof key)) {
        view->left_out = true;
        return;
    }
    struct dictionary_entry *entry = dictionary_enter(&view->by_key, key, sizeof key);
    struct suspect *suspect = entry->value;
    if (!suspect) {
        suspect = entry->value = ARENA_NEW(&view->arena, struct suspect);
        VECTOR_PUSH(&view->suspects, suspect);
    }
    int64_t count = suspect->count && !is_cleared(suspect) ? suspect->count : 0;
    int64_t last_ns = count ? GREATER(suspect->last_ns, added.first_ns) : added.first_ns;
    if (!count || added.first_ns < suspect->first_ns)
        *suspect = added;
    suspect->count = count + 1;
    suspect->last_ns = last_ns;
}

static void add_operation(struct unfinished *view, const struct operation *operation,
                          int64_t time_ns)
{
    const struct call *launch = operation->launch;
    if (operation->flags & (OPERATION_ENCLOSES | OPERATION_SHADOW))
        return;
    struct queue_progress *lane = view->last_lane;
    if (!lane || lane->queue != operation->queue)
        lane = view->last_lane = lane_of(view, operation->queue->process, operation->queue);
    int64_t launch_ns = launch ? launch->start_ns : time_ns;
    if (!(operation->flags & OPERATION_INVALID))
        lane->ran_ns = GREATER(lane->ran_ns, launch_ns);
    else if (!launch ||
             (launch->flags & (CALL_BLOCKING | CALL_FAILED | CALL_OPEN)) != CALL_BLOCKING)
        add_suspect(view, (struct suspect){lane, operation->work->name, operation->stack,
                                           scope_path_of(operation->scope), true,
                                           launch && launch->flags & CALL_FAILED, !launch,
                                           .first_ns = launch_ns});
}

/* A wait for an event says nothing of the rest of its queue. */
static bool drains(const struct call *call, const struct queue_progress *lane)
{
    const char *name = call->name->text;
    if (call->kind != CALL_WAIT)
        return call->queue && call->queue == lane->queue;
    if (strstr(name, "Event") || strstr(name, "Fence"))
        return false;
    return call->queue ? call->queue == lane->queue : strstr(name, "Device") || strstr(name, "Ctx");
}

static struct call_place place_of(const struct call *call)
{
    return (struct call_place){call->name, call->thread, call->stack, scope_path_of(call->scope),
                               call->start_ns};
}

/* After a fault every launch fails, so the first of a run of failures is kept. */
static void note_outcome(struct unfinished *view, const struct call *launch)
{
    struct queue_progress *lane = lane_of(view, launch->thread->process, NULL);
    view->has_failures = true;
    if (!(launch->flags & CALL_FAILED))
        lane->failure.name = NULL;
    else if (!lane->failure.name)
        lane->failure = place_of(launch);
}

static void add_call(struct unfinished *view, const struct call *call)
{
    if (call->kind == CALL_LAUNCH && (call->flags & CALL_FAILED || view->has_failures))
        note_outcome(view, call);
    if (call->kind != CALL_WAIT && !(call->flags & CALL_BLOCKING))
        return;
    if (call->flags & CALL_OPEN && view->open_waits.count < MOST_WAITS_TOLD)
        VECTOR_PUSH(&view->open_waits, place_of(call));
    if (call->flags & (CALL_OPEN | CALL_FAILED) || !view->suspects.count)
        return;
    VECTOR_EACH (lane, &view->lanes)
        if ((*lane)->process == call->thread->process && drains(call, *lane))
            (*lane)->done_ns = GREATER((*lane)->done_ns, call->start_ns);
}

static APART void add_event(struct unfinished *view, const struct batch_event *event)
{
    const struct call *call = event->call;
    if (event->kind == EVENT_OPERATION)
        add_operation(view, event->operation, event->time_ns);
    else if (event->kind == EVENT_CALL)
        add_call(view, call);
    else if (event->kind == EVENT_UNFINISHED)
        add_suspect(view, (struct suspect){lane_of(view, call->thread->process, call->queue),
                                           call->pending ? call->pending->name : call->name,
                                           call->stack, scope_path_of(call->scope), false,
                                           call->flags & CALL_FAILED, .first_ns = call->start_ns});
}

/* Nothing is amiss in most batches, and then only how far each queue has got matters. */
static bool is_uneventful(const struct unfinished *view, const struct batch *batch)
{
    bool uneventful = !view->has_failures && !view->suspects.count;
    for (size_t i = 0; i < batch->aside_count; i++) {
        const struct batch_event *aside = &batch->asides[i];
        uneventful &=
            aside->kind != EVENT_UNFINISHED &&
            (aside->kind != EVENT_CALL || !(aside->call->flags & (CALL_FAILED | CALL_OPEN)));
    }
    return uneventful;
}

static HOT_LOOP void add_unfinished(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    size_t done = 0;
    if (is_uneventful(state, batch)) {
        for (; done < batch->operation_count; done++) {
            const struct operation *operation = batch_launched_operation(batch, done);
            if (operation->flags & (OPERATION_INVALID | OPERATION_LATE))
                break;
            add_operation(state, operation, operation->start_ns);
        }
        if (done == batch->operation_count)
            return;
    }
    for (size_t i = 0; i < batch->event_count; i++)
        if (batch->events[i].operations_before >= done)
            add_event(state, &batch->events[i]);
}

enum {
    RANK,
    PID,
    DEVICE,
    QUEUE,
    LAUNCHED,
    COUNT,
    STATE,
    SHOWN_STATE,
    OLDEST,
    NAME,
    LINE,
    SCOPE,
    STACK
};

static const struct column columns[] = {
    [RANK] = {"rank", "rank", COLUMN_ID},
    [PID] = {"pid", "pid", COLUMN_ID, 5},
    [DEVICE] = {"device", "device", COLUMN_ID, 4},
    [QUEUE] = {"queue", "queue", COLUMN_ID, 2},
    [LAUNCHED] = {"launch_ns", "launched", COLUMN_TIME, 3},
    [COUNT] = {"count", "count", COLUMN_COUNT, 3},
    [STATE] = {"state", NULL, COLUMN_TEXT},
    [SHOWN_STATE] = {NULL, "state", COLUMN_TEXT},
    [OLDEST] = {"oldest", NULL, COLUMN_BOOLEAN},
    [NAME] = {"name", "name", COLUMN_KERNEL},
    [LINE] = {"line", "line", COLUMN_PATH},
    [SCOPE] = {"scope", "scope", COLUMN_SCOPE, 1},
    [STACK] = {"stack", NULL, COLUMN_TEXT},
};

static bool is_overtaken(const struct suspect *suspect)
{
    return !suspect->failed && suspect->last_ns < suspect->lane->ran_ns;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = *(struct suspect *const *)left, *b = *(struct suspect *const *)right;
    if (a->failed != b->failed || is_overtaken(a) != is_overtaken(b))
        return COMPARE(2 * b->failed - is_overtaken(b), 2 * a->failed - is_overtaken(a));
    return a->first_ns != b->first_ns ? COMPARE(a->first_ns, b->first_ns)
                                      : COMPARE(a->name->index, b->name->index);
}

static void add_row(struct unfinished *view, struct table *table, const struct suspect *suspect,
                    bool oldest)
{
    const struct queue_progress *lane = suspect->lane;
    const char *state = suspect->failed         ? "failed"
                        : is_overtaken(suspect) ? "overtaken"
                        : suspect->untimed      ? "untimed"
                                                : "unreported";
    struct row *row = table_add_row(table);
    if (lane->process->rank >= 0)
        row_set_integer(row, RANK, lane->process->rank);
    row_set_integer(row, PID, lane->process->pid);
    if (lane->queue) {
        row_set_integer(row, DEVICE, device_id(lane->queue->device));
        row_set_integer(row, QUEUE, (int64_t)lane->queue->number);
    }
    row_set_integer(row, LAUNCHED, suspect->first_ns);
    row_set_integer(row, COUNT, suspect->count);
    row_set_text(row, STATE, state);
    row_set_format(row, SHOWN_STATE, "%s%s", state,
                   oldest && !is_overtaken(suspect) ? ", oldest" : "");
    row_set_integer(row, OLDEST, oldest);
    row_set_name(row, NAME, suspect->name);
    row_set_place(row, LINE, own_code_frame(view->own_code, suspect->stack));
    row_set_scope_path(row, SCOPE, suspect->path);
    row_set_stack(row, STACK, suspect->stack);
}

static void tell_open_waits(struct unfinished *view, struct table *table)
{
    VECTOR_EACH (call, &view->open_waits) {
        const struct frame *frame = own_code_frame(view->own_code, call->stack);
        struct buffer place = {0};
        if (frame) {
            buffer_append_text(&place, " at ");
            frame_append_place(&place, frame);
        }
        table_add_note(table, NOTE_WARNING, "Thread %llu was still in %s%s, since %s.",
                       (unsigned long long)call->thread->tid, call->name->text, buffer_text(&place),
                       time_text(call->start_ns).text);
        VECTOR_FREE(&place);
    }
}

/* A launch that fails before it runs leaves no operation. So an operation with no launch is the
 * work of one that waited for it, and failed because it faulted. */
static void finish(void *state)
{
    struct unfinished *view = state;
    VECTOR_EACH (each, &view->suspects) {
        struct suspect *suspect = *each;
        const struct call_place *failure = &lane_of(view, suspect->lane->process, NULL)->failure;
        if (!suspect->unlinked || !failure->name)
            continue;
        suspect->failed = true;
        suspect->first_ns = failure->start_ns;
        suspect->stack = suspect->stack ? suspect->stack : failure->stack;
        suspect->path = suspect->path ? suspect->path : failure->path;
    }
    VECTOR_SORT(&view->suspects, compare_suspects);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    struct unfinished *view = state;
    struct table *table = table_new("Unfinished work", columns, COUNT_OF(columns));
    struct map seen_lanes = {0};
    VECTOR(const struct suspect *) others = {0};
    bool untimed = false, overtaken = false;
    (void)analysis;
    table->row_limit = 12;
    VECTOR_EACH (each, &view->suspects) {
        const struct suspect *suspect = *each,
                             *first = map_get(&seen_lanes, (uintptr_t)suspect->lane);
        if (is_cleared(suspect) || (first && first->failed && suspect->untimed && !suspect->failed))
            continue;
        untimed |= suspect->untimed && !suspect->failed;
        overtaken |= is_overtaken(suspect);
        if (first) {
            VECTOR_PUSH(&others, suspect);
            continue;
        }
        map_put(&seen_lanes, (uintptr_t)suspect->lane, *each);
        add_row(view, table, suspect, true);
    }
    VECTOR_EACH (suspect, &others)
        add_row(view, table, *suspect, false);
    VECTOR_FREE(&others);
    map_free(&seen_lanes);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO, "None: all that was launched has finished.");
    else
        tell_open_waits(view, table);
    if (untimed && table->rows.count > 1)
        table_add_note(table, NOTE_INFO,
                       "After a hang, look at each queue's oldest. After a device fault any "
                       "untimed one may be "
                       "the cause; with CUDA_LAUNCH_BLOCKING=1 only that one is left.");
    if (overtaken)
        table_add_note(table, NOTE_INFO,
                       "Overtaken: later work on its queue finished, so unless the queue runs out "
                       "of order, only its report was lost.");
    if (view->left_out)
        table_add_note(table, NOTE_WARNING, "Only the first %s kinds are listed.",
                       count_text(MOST_SUSPECTS).text);
    return table;
}

static void open_view(void *state, struct analysis *analysis)
{
    struct unfinished *view = state;
    view->own_code = analysis_require(analysis, &own_code_fold);
    analysis_require(analysis, &scope_paths_fold);
}

static void close_view(void *state)
{
    struct unfinished *view = state;
    VECTOR_FREE(&view->open_waits);
    VECTOR_FREE(&view->suspects);
    VECTOR_FREE(&view->lanes);
    map_free(&view->lane_by_owner);
    dictionary_free(&view->by_key);
    arena_free(&view->arena);
}

static const struct fold fold = {
    .size = sizeof(struct unfinished),
    .open = open_view,
    .add = add_unfinished,
    .takes_parts = true,
    .finish = finish,
    .close = close_view,
};

const struct view view_unfinished = {
    .name = "unfinished",
    .summary = "what was outstanding on each queue at a hang, a fault or a kill",
    .order = 15,
    .presence = VIEW_IF_ANY,
    .fold = &fold,
    .table = make_table,
};
