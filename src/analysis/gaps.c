#include "analysis/gaps.h"

#include "analysis/busy.h"
#include "analysis/frameworks.h"
#include "analysis/host_activity.h"
#include "analysis/own_code.h"
#include "analysis/phases.h"
#include "analysis/tracing_cost.h"

/* What a host takes to get going again after a wait, at most. */
#define RESTART_NS (200 * MICROSECOND_NS)
/* A kernel's first launch that takes this long to start is loading or compiling its code. */
#define LOADING_NS (500 * MICROSECOND_NS)

struct gap_finder {
    struct own_code *own_code;
    struct host_watch watch;
    struct tracing_cost tracing;
    VECTOR(int64_t) rested_ns_by_thread; /* since the latest operation that it launched */
};

static const struct {
    const char *name, *phrase;
} causes[] = {
    [IDLE_HOST_WAIT] = {"host_wait", "a wait drained the queue"},
    [IDLE_COMPILATION] = {"compilation", "compiling or loading"},
    [IDLE_ALLOCATION] = {"allocation", "allocating or freeing"},
    [IDLE_GARBAGE_COLLECTION] = {"garbage_collection", "garbage collection"},
    [IDLE_COMMUNICATION] = {"communication", "communicating"},
    [IDLE_DISPLAY] = {"display", "waiting for the display"},
    [IDLE_NO_LAUNCH] = {"no_launch", "nothing launched"},
    [IDLE_NO_REQUESTS] = {"no_requests", "no requests"},
    [IDLE_LAUNCH_LATENCY] = {"launch_latency", "launch latency"},
    [IDLE_QUEUE_WAIT] = {"queue_wait", "waiting on another queue"},
    [IDLE_NOT_RECORDED] = {"not_recorded", "not recorded"},
    [IDLE_UNKNOWN] = {"unknown", "launch unknown"},
};

const char *idle_cause_name(enum idle_cause cause)
{
    return causes[cause].name;
}

const char *idle_cause_phrase(enum idle_cause cause)
{
    return causes[cause].phrase;
}

static bool awaits_requests(const struct gap *gap, const struct meaning *sampled)
{
    if (gap->ns < MILLISECOND_NS || gap->running_ns * 2 > gap->sampled_ns)
        return false;
    return sampled->awaits_events || gap->between_requests_ns * 2 >= gap->ns;
}

static void blame_call(struct gap *gap, enum idle_cause cause, const struct call_clue *clue)
{
    gap->cause = cause;
    gap->path = clue->path;
    gap->frame = clue->frame ? clue->frame : gap->frame;
}

/* A compiler on the host is seen only by its loading of the result, which takes little of the gap.
 */
static void blame_compiler(struct gap *gap, const struct call_clue *loading)
{
    blame_call(gap, IDLE_COMPILATION, loading);
    if (gap->sampled_frame && gap->sampled_ns * 2 >= gap->ns)
        gap->frame = gap->sampled_frame;
}

/* Had the host not been held up, it could have got that far ahead of the device. */
static bool drained_queue(const struct gap *gap, const struct call_clue *clue)
{
    return clue->blocked_ns && gap->ns - clue->idle_ns <= GREATER(clue->blocked_ns, RESTART_NS);
}

/* Loading data is what a user would call the cause, even straight after a wait. */
static bool is_loading_data(const struct frameworks *frameworks, const struct gap *gap,
                            const struct host_activity *activity)
{
    const struct sample_clue *sample = host_activity_main_sample(activity);
    if (gap->ns < MILLISECOND_NS)
        return false;
    if (sample && sample->stack && activity->sampled_ns * 3 >= gap->ns &&
        meaning_of(frameworks, sample->stack)->phases & PHASE_BIT(PHASE_DATA))
        return true;
    return activity->scope.idle_ns * 2 >= gap->ns &&
           phase_of_scope_name(activity->scope.path->label->text) == PHASE_DATA;
}

static bool blame_calls(struct gap *gap, const struct host_activity *activity, unsigned traits)
{
    const struct call_clue *clues = activity->calls;
    enum idle_cause longest = IDLE_COMPILATION;
    for (enum idle_cause cause = longest; cause < IDLE_CALL_CAUSES; cause++)
        if (clues[cause].idle_ns > clues[longest].idle_ns)
            longest = cause;
    if (clues[longest].idle_ns >= gap->ns - gap->ns / 2 ||
        (clues[longest].began_busy && drained_queue(gap, &clues[longest]) &&
         clues[longest].blocked_ns > GREATER(clues[IDLE_HOST_WAIT].blocked_ns, gap->ns)))
        blame_call(gap, longest, &clues[longest]);
    else if (clues[IDLE_COMPILATION].idle_ns && traits & TRAIT_FIRST_OF_WORK)
        blame_compiler(gap, &clues[IDLE_COMPILATION]);
    else
        return false;
    return true;
}

static void blame_host_code(const struct frameworks *frameworks, struct gap *gap,
                            const struct host_activity *activity, bool starting)
{
    const struct sample_clue *sample = host_activity_main_sample(activity);
    if (activity->scope.idle_ns * 2 >= gap->ns)
        gap->path = activity->scope.path;
    /* A host found in the very line that launches is at work on that launch. */
    bool launching = gap->sampled_frame && gap->sampled_frame == gap->frame;
    if (gap->sampled_frame)
        gap->frame = gap->sampled_frame;
    bool resting = !starting && !launching &&
                   awaits_requests(gap, meaning_of(frameworks, sample ? sample->stack : NULL));
    gap->cause = resting ? IDLE_NO_REQUESTS : IDLE_NO_LAUNCH;
}

/* CUDA and HIP load a kernel inside its first launch; OpenCL may compile it after that returns. */
static bool is_loading_code(const struct operation *operation, int64_t host_ns, int64_t latency_ns)
{
    const struct call *launch = operation->launch;
    return operation->work->kind == OPERATION_KERNEL &&
           latency_ns >= GREATER(LOADING_NS, host_ns) &&
           (launch->api == API_OPENCL || launch->end_ns >= operation->start_ns - latency_ns / 2);
}

static void explain(struct gap_finder *finder, struct gap *gap, const struct operation *operation,
                    unsigned traits, bool queue_waited)
{
    const struct call *launch = operation->launch;
    int64_t from_ns = operation->start_ns - gap->ns;
    int64_t host_ns = LESSER(GREATER(launch->start_ns - from_ns, 0), gap->ns);
    int64_t latency_ns = gap->ns - host_ns;
    /* A gap inside a replay is the node's, and one before its launch returned the replay's. */
    bool on_host = host_ns || (launch->flags & CALL_GRAPH && launch->end_ns > from_ns);
    gap->path = scope_path_of(on_host ? launch->scope : operation->scope);
    gap->frame = own_code_frame(finder->own_code, on_host ? launch->stack : operation->stack);
    gap->cause = queue_waited ? IDLE_QUEUE_WAIT : IDLE_LAUNCH_LATENCY;

    /* The call that compiles is itself seen only at its end. */
    if (launch->in_compile && host_ns) {
        gap->cause = IDLE_COMPILATION;
        return;
    }
    static const struct host_activity no_activity;
    struct host_activity merged;
    const struct host_activity *activity =
        host_ns ? host_watch_activity(&finder->watch, operation, &merged) : NULL;
    if (activity) {
        const struct sample_clue *sample = host_activity_main_sample(activity);
        gap->sampled_frame = sample ? sample->frame : NULL;
        gap->sampled_ns = activity->sampled_ns;
        gap->running_ns = activity->running_ns;
        gap->between_requests_ns = LESSER(activity->between_requests_ns, host_ns);
        gap->loads_data = is_loading_data(finder->watch.frameworks, gap, activity);
        if (blame_calls(gap, activity, traits))
            return;
    }
    if (traits & TRAIT_FIRST_OF_WORK && !queue_waited &&
        is_loading_code(operation, host_ns, latency_ns))
        gap->cause = IDLE_COMPILATION;
    else if (activity && !gap->loads_data && drained_queue(gap, &activity->calls[IDLE_HOST_WAIT]))
        blame_call(gap, IDLE_HOST_WAIT, &activity->calls[IDLE_HOST_WAIT]);
    else if (host_ns > latency_ns)
        blame_host_code(finder->watch.frameworks, gap, activity ? activity : &no_activity,
                        traits & TRAIT_NEW);
}

static void note_rest(struct gap_finder *finder, const struct event *event)
{
    const struct timeline *timeline = finder->watch.timeline;
    const struct host_sample_record *sample = RECORD_AS(host_sample, event->record);
    const struct thread *thread =
        sample->thread ? timeline_thread(timeline, sample->thread) : event->thread;
    if (thread && host_watch_is_between_requests(&finder->watch, sample)) {
        int64_t *rested_ns = VECTOR_AT(&finder->rested_ns_by_thread, thread->index);
        *rested_ns = sum_bounded(*rested_ns, sample->period_ns);
    }
}

static int64_t take_rest(struct gap_finder *finder, const struct call *launch)
{
    if (!finder->rested_ns_by_thread.count || !launch ||
        launch->thread->index >= finder->rested_ns_by_thread.count)
        return 0;
    int64_t *kept_ns = &finder->rested_ns_by_thread.items[launch->thread->index], ns = *kept_ns;
    *kept_ns = 0;
    return ns;
}

static void add_operation(struct gap_finder *finder, struct gap *gap,
                          const struct operation *operation, const struct busy_change *change,
                          unsigned traits)
{
    *gap = (struct gap){.ns = change->gap_ns, .cause = IDLE_UNKNOWN};
    if (!operation_is_busy(operation))
        return;
    bool queue_waited = host_watch_take_queue_waits(&finder->watch, operation);
    if (change->unrecorded)
        gap->cause = IDLE_NOT_RECORDED;
    else if (gap->ns && operation->launch)
        explain(finder, gap, operation, traits, queue_waited);
    int64_t cost_ns = tracing_cost_ns(&finder->tracing, operation, gap->ns);
    if (gap->cause == IDLE_NO_LAUNCH || gap->cause == IDLE_LAUNCH_LATENCY ||
        gap->cause == IDLE_HOST_WAIT)
        gap->tracing_ns = cost_ns;
    gap->rested_ns = take_rest(finder, operation->launch);
    host_watch_restart(&finder->watch, operation);
}

static APART void add_aside(struct gap_finder *finder, const struct batch_event *aside)
{
    if (aside->kind == EVENT_SCOPE_BEGIN || aside->kind == EVENT_UNFINISHED)
        return;
    struct event event = event_of(aside);
    host_watch_add(&finder->watch, &event);
    if (moment_record_of(aside, RECORD_host_sample))
        note_rest(finder, &event);
}

static HOT_LOOP void annotate_gaps(void *state, struct annotated_batch *annotated, void *column)
{
    const struct batch *batch = annotated->batch;
    struct gap *gaps = column;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++)
            add_operation(state, &gaps[i], batch_launched_operation(batch, i), &annotated->busy[i],
                          annotated->traits[i]);
        if (walk.aside)
            add_aside(state, walk.aside);
    }
    annotated->gaps = gaps;
}

static void end_part(void *state)
{
    host_watch_forget_activity(&((struct gap_finder *)state)->watch);
}

static void open_finder(void *state, struct analysis *analysis)
{
    struct gap_finder *finder = state;
    analysis_require(analysis, &busy_fold);
    analysis_require(analysis, &phases_fold);
    finder->own_code = analysis_require(analysis, &own_code_fold);
    analysis_require(analysis, &scope_paths_fold);
    finder->watch = (struct host_watch){analysis->timeline, finder->own_code};
    finder->watch.frameworks = analysis_require(analysis, &frameworks_fold);
    finder->tracing.timeline = analysis->timeline;
}

static void close_finder(void *state)
{
    struct gap_finder *finder = state;
    host_watch_free(&finder->watch);
    tracing_cost_free(&finder->tracing);
    VECTOR_FREE(&finder->rested_ns_by_thread);
}

const struct fold gaps_fold = {
    .size = sizeof(struct gap_finder),
    .open = open_finder,
    .annotate = annotate_gaps,
    .column_size = sizeof(struct gap),
    .takes_parts = true,
    .end_part = end_part,
    .close = close_finder,
};
