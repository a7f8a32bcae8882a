#include "analysis/steps/steps.h"

#include "analysis/busy.h"
#include "analysis/steps/process.h"
#include "base/hash.h"

/* An operation stands out if it takes a quarter longer than is usual, and this much. */
#define LEAST_EXCESS_NS (4 * MICROSECOND_NS)

#define ONE_OFF_PHASES                                                                             \
    (PHASE_BIT(PHASE_STARTUP) | PHASE_BIT(PHASE_IMPORT) | PHASE_BIT(PHASE_COMPILATION))

/* Slowly moving averages, against which an operation or its gap stands out. */
struct usual {
    uint32_t shape;
    int64_t duration_ns, gap_ns;
};

struct step_finder {
    struct steps steps;
    const struct timeline *timeline;
    const struct own_code *own_code;
    const struct frameworks *frameworks;
    struct step_matcher matcher;
    struct wall_time wall_time;
    VECTOR(struct stepped_process *) by_process;
    VECTOR(struct trail) by_thread;
    VECTOR(struct usual) by_work;
    VECTOR(uint8_t) phase_by_path; /* plus one */
    struct step_series results[STEP_KIND_COUNT];
};

static RARELY struct stepped_process *new_process(struct step_finder *finder)
{
    struct stepped_process *process = NEW(struct stepped_process);
    process->sites = (struct sites){finder->frameworks, finder->own_code};
    process->marked.wanted = finder->matcher.wanted;
    process->marked.optimiser.series.kind = process->course.updates.kind = STEPS_BY_OPTIMISER;
    process->marked.frames.series.kind = STEPS_BY_FRAME;
    process->course.tokens.kind = STEPS_BY_TOKEN;
    process->course.passes.kind = process->whole.kind = STEPS_BY_MODEL;
    return process;
}

static struct stepped_process *process_of(struct step_finder *finder, const struct process *process)
{
    struct stepped_process **found = VECTOR_AT(&finder->by_process, process->index);
    return LIKELY(*found) ? *found : (*found = new_process(finder));
}

/* ---- An operation's phase ---- */

static RARELY enum phase learn_phase_of_path(struct step_finder *finder,
                                             const struct scope_path *path)
{
    static const enum phase by_kind[SCOPE_KIND_COUNT] = {[SCOPE_MODULE] = PHASE_FORWARD,
                                                         [SCOPE_BACKWARD] = PHASE_BACKWARD,
                                                         [SCOPE_OPTIMISER] = PHASE_OPTIMIZER,
                                                         [SCOPE_AUTOTUNE] = PHASE_COMPILATION};
    enum phase phase = PHASE_OTHER;
    for (const struct scope_path *at = path; at; at = at->parent) {
        enum phase own = phase_of_scope_name(at->label->name->text);
        if (own == PHASE_OTHER && at->kind < SCOPE_KIND_COUNT)
            own = by_kind[at->kind];
        phase = phase_within(own, phase);
    }
    *VECTOR_AT(&finder->phase_by_path, path->index) = (uint8_t)(phase + 1);
    return phase;
}

static enum phase phase_of_path(struct step_finder *finder, const struct scope_path *path)
{
    if (!path)
        return PHASE_OTHER;
    uint8_t known =
        path->index < finder->phase_by_path.count ? finder->phase_by_path.items[path->index] : 0;
    return LIKELY(known) ? (enum phase)(known - 1) : learn_phase_of_path(finder, path);
}

static enum phase phase_of_launch(struct step_finder *finder, const struct operation *operation,
                                  const struct site *site, const struct scope_path *path)
{
    enum phase by_scope = operation->flags & OPERATION_REPLAYED && site->phase != PHASE_GENERATION
                              ? PHASE_OTHER
                              : phase_of_path(finder, path);
    if (UNLIKELY(operation->launch && operation->launch->in_compile))
        return PHASE_COMPILATION;
    /* A stack knows of closures and of evaluations, and a scope of autotuning and of tokens. */
    return site->phase == PHASE_OTHER || by_scope == PHASE_COMPILATION ? by_scope
           : site->phase == PHASE_GENERATION ? phase_within(PHASE_GENERATION, by_scope)
                                             : site->phase;
}

/* A graph's node has the part that it played at its capture, if its replay says nothing. */
static enum phase phase_of_node(const struct step_finder *finder, const struct operation *operation,
                                enum phase of_launch)
{
    if (of_launch != PHASE_OTHER)
        return of_launch;
    enum phase captured = phase_of_stack(finder->frameworks, operation->stack);
    return captured >= PHASE_FORWARD && captured <= PHASE_OPTIMIZER ? captured : PHASE_OTHER;
}

/* ---- The gap before it ---- */

static APART void divide_gap(struct step_finder *finder, struct stepped_process *process,
                             const struct operation *operation, const struct gap *device_gap,
                             const struct launch_view *launch)
{
    struct timed_process *timed = process->timed;
    struct phase_clock *clock = &timed->clock;
    int64_t ns = GREATER(operation->start_ns - clock->until_ns, 0);
    struct process_gap own = gap_in_process(device_gap, operation, ns);
    uint8_t no_usual_phase = PHASE_OTHER;
    bool is_first = !process->whole.is_open;
    wall_time_catch_up(timed, operation->start_ns);
    if (clock->has_clues && launch->thread)
        timed->launcher = launch->thread;
    phase_clock_add_gap(
        clock,
        &(struct gap_end){
            .launch_ns = launch->time_ns,
            .start_ns = operation->start_ns,
            .phase = launch->phase,
            .goes_on = !launch->enters,
            .is_unrecorded =
                own.cause == IDLE_NOT_RECORDED ||
                (is_first && timeline_property_for(finder->timeline, timed->process, "range")),
            .loads_code = own.cause == IDLE_COMPILATION,
            .looks_like_rest = own.between_requests_ns || device_gap->cause == IDLE_NO_REQUESTS,
            .thread = wall_time_doings(&finder->wall_time, launch->thread),
            .usual_phase = launch->site ? &launch->site->gap_phase : &no_usual_phase,
        },
        &process->meter.gap);
    process->meter.cause = own.cause;
    if (is_first) {
        struct step_mark start = step_meter_first_mark(&process->meter);
        step_series_open(&process->whole, &start);
        step_series_open(&process->course.updates, &start);
        step_series_open(&process->marked.optimiser.series, &start);
        step_series_open(&process->marked.frames.series, &start);
    }
}

/* Most gaps are short, within one phase, and the same as the device's. */
static void take_gap(struct step_finder *finder, struct stepped_process *process,
                     const struct operation *operation, const struct gap *device_gap,
                     const struct launch_view *launch)
{
    struct phase_clock *clock = &process->timed->clock;
    int64_t ns = GREATER(operation->start_ns - clock->until_ns, 0);
    bool is_plain =
        launch->phase == clock->phase && clock->current & PHASE_BIT(launch->phase) &&
        (!ns || (!clock->has_clues && ns == device_gap->ns && ns < MILLISECOND_NS &&
                 device_gap->cause != IDLE_NOT_RECORDED && device_gap->cause != IDLE_NO_REQUESTS &&
                 !phase_is_between_steps(clock, launch->phase) &&
                 (!launch->enters || launch->site->gap_phase == launch->phase)));
    if (!is_plain) {
        divide_gap(finder, process, operation, device_gap, launch);
        return;
    }
    struct divided_gap *gap = &process->meter.gap;
    gap->from_ns = clock->until_ns;
    gap->to_ns = clock->until_ns += ns;
    gap->idle_ns = ns;
    gap->is_divided = false;
    process->meter.cause = device_gap->cause;
    clock->sums[launch->phase].ns += ns;
}

/* ---- The operation itself ---- */

static int64_t excess_over(int64_t *usual_ns, int64_t value_ns)
{
    int64_t excess_ns = value_ns - *usual_ns;
    *usual_ns += excess_ns >> (excess_ns < 0 ? 1 : 4);
    return excess_ns;
}

/* The shape does not depend on the tape, so that two tapes' steps can be matched. */
static RARELY struct usual first_usual(const struct operation *operation)
{
    const struct work *work = operation->work;
    uint64_t hash = hash_bytes(work->kind, work->name->text, work->name->length);
    return (struct usual){(uint32_t)hash_bytes(hash, work->grid, sizeof work->grid) | 1,
                          operation_duration_ns(operation)};
}

static APART void note_odd(struct step_finder *finder, struct step_meter *meter,
                           const struct operation *operation, const struct gap *gap,
                           int64_t excess_ns, bool is_gap)
{
    const struct frame *frame =
        is_gap && gap->ns ? gap->frame : own_code_frame(finder->own_code, operation->stack);
    step_meter_note_odd(meter,
                        (struct odd_operation){excess_ns, 0, operation->work, frame, is_gap});
}

static void meter_operation(struct step_finder *finder, struct step_meter *meter,
                            const struct operation *operation, const struct gap *gap)
{
    struct usual *usual = VECTOR_AT(&finder->by_work, operation->work->index);
    meter->figures.of[FIGURE_OPERATIONS]++;
    if (UNLIKELY(!usual->shape)) {
        *usual = first_usual(operation);
        note_odd(finder, meter, operation, gap, usual->duration_ns, false);
    }
    meter->figures.of[FIGURE_SHAPE] += usual->shape;
    int64_t least_ns = LEAST_EXCESS_NS + ((usual->duration_ns + usual->gap_ns) >> 2);
    int64_t excess_ns = excess_over(&usual->duration_ns, operation->end_ns - operation->start_ns);
    int64_t gap_excess_ns = excess_over(&usual->gap_ns, meter->gap.idle_ns);
    if (UNLIKELY(GREATER(excess_ns, gap_excess_ns) > least_ns))
        note_odd(finder, meter, operation, gap, GREATER(excess_ns, gap_excess_ns),
                 gap_excess_ns > excess_ns);
}

/* ---- Its launch ---- */

static struct launch_view view_launch(struct step_finder *finder, struct stepped_process *process,
                                      const struct operation *operation,
                                      const struct scope_path *path)
{
    const struct call *call = operation->launch;
    const struct site *before = process->sites.last;
    struct launch_view launch = {
        .site = sites_find(&process->sites, call ? call->stack : NULL, operation->work),
        .thread = call ? call->thread : NULL,
        .time_ns = call ? call->start_ns : operation->start_ns,
        .is_borrowed = call && call->flags & CALL_BORROWED_STACK,
    };
    launch.phase = phase_of_launch(finder, operation, launch.site, path);
    struct trail *trail =
        launch.site->region ? VECTOR_AT(&finder->by_thread, call->thread->index) : NULL;
    /* A borrowed stack may be that of the same layer under another caller. */
    bool stays = UNLIKELY(launch.is_borrowed) && trail &&
                 launch.site->region->kind == REGION_MODEL && trail->prints[0].region &&
                 trail->prints[0].region->kind == REGION_MODEL;
    if (trail && !stays && trail_enters(trail, launch.site->region, launch.time_ns) &&
        /* Autograd's threads go on with the call that woke them. */
        (launch.phase != PHASE_BACKWARD || !before || before->region != launch.site->region)) {
        launch.enters = true;
        launch.site->region->entries++;
    }
    process->unlinked += !call;
    process->loops.has_borrowed |= launch.is_borrowed;
    return launch;
}

/* What repeats within a call that we know is no step, but for a model that a line calls in a loop.
 */
static bool may_loop_within(const struct stepped_process *process, const struct launch_view *launch)
{
    const struct region *region = launch->site->region;
    if (region && region->kind != REGION_LINE)
        return region->kind == REGION_MODEL && !process->course.rounds &&
               !process->course.token_phase;
    return launch->phase != PHASE_BACKWARD && launch->phase != PHASE_OPTIMIZER;
}

static void count_launch(struct step_meter *meter, const struct operation *operation,
                         struct site *site)
{
    uint64_t *figures = meter->figures.of;
    bool is_graph =
        operation->flags & OPERATION_REPLAYED || operation->work->kind == OPERATION_GRAPH;
    figures[is_graph ? FIGURE_GRAPH_LAUNCHES : FIGURE_EAGER_LAUNCHES]++;
    figures[site->figure] += site->figure != 0;
    if (UNLIKELY(site->is_new)) {
        figures[FIGURE_NEW]++;
        site->is_new = false;
    }
}

static bool is_named(struct step_finder *finder, const struct stepped_process *process)
{
    return finder->matcher.wanted && (process->marked.inside[0] || process->named.is_inside);
}

static void add_to_run(struct step_finder *finder, const struct stepped_process *process,
                       const struct gap *gap, int64_t added_ns)
{
    uint64_t *figures = finder->steps.run.of;
    const struct divided_gap *own = &process->meter.gap;
    figures[FIGURE_BUSY] += (uint64_t)added_ns;
    if (LIKELY(!own->is_divided)) {
        figures[gap->cause] += (uint64_t)gap->ns;
        return;
    }
    int64_t waited_ns = LESSER(own->between_requests_ns, gap->ns);
    figures[gap->cause == IDLE_NO_REQUESTS ? IDLE_NO_LAUNCH : gap->cause] +=
        (uint64_t)(gap->ns - waited_ns);
    figures[FIGURE_BETWEEN_REQUESTS] += (uint64_t)waited_ns;
}

static void add_launch(struct step_finder *finder, struct stepped_process *process,
                       const struct operation *operation, const struct gap *gap,
                       struct launch_view *launch)
{
    struct phase_clock *clock = &process->timed->clock;
    const struct call *call = operation->launch;
    bool goes_on = course_goes_on(&process->course, clock, launch);
    if (!goes_on)
        course_label(&process->course, clock, launch);
    if (call && call->expected != 1) {
        process->open_launches[1] = process->open_launches[0];
        process->open_launches[0] = (struct open_launch){call->launch_id, launch->phase};
        launch->phase = phase_of_node(finder, operation, launch->phase);
    }
    take_gap(finder, process, operation, gap, launch);
    if (!goes_on)
        course_cut(&process->course, &process->meter, launch);
    marked_add(&process->marked, &process->meter, call ? call->scope : operation->scope,
               launch->time_ns);
    if (!finder->matcher.wanted && !(PHASE_BIT(launch->phase) & ONE_OFF_PHASES) &&
        !phase_is_between_steps(clock, launch->phase))
        loops_add(&process->loops, &process->meter, launch, may_loop_within(process, launch));
}

static const struct open_launch *open_launch_of(const struct stepped_process *process,
                                                const struct call *call)
{
    if (!call || LIKELY(call->expected == 1))
        return NULL;
    const struct open_launch *open = process->open_launches;
    return open[0].id == call->launch_id   ? &open[0]
           : open[1].id == call->launch_id ? &open[1]
                                           : NULL;
}

static void add_operation(struct step_finder *finder, const struct annotated_batch *annotated,
                          size_t position)
{
    const struct operation *operation = annotated->batch->operations[position];
    const struct gap *gap = &annotated->gaps[position];
    struct stepped_process *process = process_of(finder, operation->queue->process);
    struct step_meter *meter = &process->meter;
    if (UNLIKELY(!process->timed)) {
        process->timed = wall_time_meet(&finder->wall_time, operation);
        meter->clock = &process->timed->clock;
    }
    struct phase_clock *clock = &process->timed->clock;
    const struct open_launch *open = open_launch_of(process, operation->launch);
    struct launch_view launch;
    if (open) {
        launch = (struct launch_view){NULL, operation->launch->thread, operation->launch->start_ns,
                                      phase_of_node(finder, operation, open->phase)};
        take_gap(finder, process, operation, gap, &launch);
    } else {
        launch = view_launch(finder, process, operation, annotated->paths[position]);
        add_launch(finder, process, operation, gap, &launch);
    }
    if (UNLIKELY(finder->matcher.wanted))
        named_steps_add(&process->named, &finder->matcher, meter, operation, launch.site);

    int64_t busy_ns = GREATER(operation->end_ns - clock->until_ns, 0);
    clock->until_ns += busy_ns;
    clock->sums[launch.phase].ns += busy_ns;
    clock->sums[launch.phase].busy_ns += busy_ns;
    step_figures_add_gap(&meter->figures, &meter->gap, meter->cause);
    add_to_run(finder, process, gap, annotated->busy[position].added_ns);
    if (UNLIKELY(phase_is_between_steps(clock, launch.phase)) && !is_named(finder, process)) {
        meter->figures.of[FIGURE_APART] += (uint64_t)busy_ns;
        return;
    }
    if (UNLIKELY(PHASE_BIT(launch.phase) & ONE_OFF_PHASES)) {
        process->loops.operations++;
        process->loops.busy_ns += (uint64_t)busy_ns;
    }
    meter->figures.of[FIGURE_BUSY] += (uint64_t)busy_ns;
    if (launch.site)
        count_launch(meter, operation, launch.site);
    meter_operation(finder, meter, operation, gap);
}

/* ---- Other events ---- */

/* A wait shows where the host is, as a launch does. */
static void add_wait(struct step_finder *finder, const struct call *wait)
{
    struct stepped_process *process = process_of(finder, wait->thread->process);
    const struct region *region = sites_region_of_wait(&process->sites, wait->stack);
    process->meter.figures.of[FIGURE_WAITS]++;
    if (region && !(wait->flags & CALL_BORROWED_STACK))
        trail_note_wait(VECTOR_AT(&finder->by_thread, wait->thread->index), region, wait->start_ns);
    if (finder->matcher.wanted)
        named_steps_add_wait(&process->named, &finder->matcher, wait);
}

static APART void add_aside(struct step_finder *finder, const struct batch_event *event)
{
    const struct present_record *present = moment_record_of(event, RECORD_present);
    wall_time_add_aside(&finder->wall_time, event);
    if (present && event->moment->thread)
        marked_add_present(&process_of(finder, event->moment->thread->process)->marked,
                           timeline_name(finder->timeline, present->name), event->time_ns);
    else if (event->kind == EVENT_SCOPE_END && step_ends_with(event->scope))
        marked_add_update(&process_of(finder, event->scope->thread->process)->marked, event->scope);
    else if (event->kind == EVENT_CALL && event->call->kind == CALL_WAIT)
        add_wait(finder, event->call);
}

static HOT_LOOP void add_steps(void *state, const struct annotated_batch *annotated)
{
    struct step_finder *finder = state;
    const struct batch *batch = annotated->batch;
    wall_time_begin_batch(&finder->wall_time, batch);
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++)
            if (operation_is_busy(batch_launched_operation(batch, i)))
                add_operation(finder, annotated, i);
        if (walk.aside && walk.aside->kind != EVENT_SCOPE_BEGIN)
            add_aside(finder, walk.aside);
    }
}

/* ---- Ends ---- */

static void free_process(struct stepped_process *process)
{
    if (!process)
        return;
    sites_free(&process->sites);
    course_free(&process->course);
    loops_free(&process->loops);
    marked_free(&process->marked);
    named_steps_free(&process->named);
    step_series_free(&process->whole);
    free(process);
}

static void finish_process(struct step_finder *finder, struct stepped_process *process)
{
    const struct step_meter *meter = &process->meter;
    course_finish(&process->course, meter);
    loops_finish(&process->loops, meter);
    marked_finish(&process->marked, meter);
    named_steps_finish(&process->named, meter);
    step_series_close(&process->whole, meter, &meter->figures);
    const struct step_series *best = stepped_process_choose(process);
    if (best)
        step_series_merge(
            &finder->results[best->kind == STEPS_BY_SEQUENCE ? STEPS_BY_LOOP : best->kind], best);
    wall_time_note_startup(&finder->wall_time, process->timed,
                           (best ? best : &process->whole)->unnamed_before);
}

static void end_part(void *state)
{
    struct step_finder *finder = state;
    VECTOR_EACH (process, &finder->by_process) {
        if (*process && (*process)->timed)
            finish_process(finder, *process);
        free_process(*process);
    }
    finder->by_process.count = finder->by_thread.count = 0;
    wall_time_end_part(&finder->wall_time);
}

static void finish(void *state)
{
    struct step_finder *finder = state;
    struct step_series *best = finder->results;
    for (struct step_series *series = best; series < finder->results + STEP_KIND_COUNT; series++)
        best = series->operations > best->operations ? series : best;
    step_series_settle(best);
    finder->steps.chosen = best->count ? best : NULL;
    wall_time_finish(&finder->wall_time);
}

void steps_so_far(struct steps *steps, struct histogram *walls)
{
    struct step_finder *finder = CONTAINER_OF(steps, struct step_finder, steps);
    VECTOR_EACH (process, &finder->by_process) {
        const struct step_series *best = *process ? stepped_process_choose(*process) : NULL;
        for (size_t i = 0; best && i < best->groups.count; i++)
            histogram_merge(walls, &best->groups.items[i].walls);
    }
}

static void open_finder(void *state, struct analysis *analysis)
{
    struct step_finder *finder = state;
    finder->matcher.wanted = analysis->options.step;
    finder->timeline = analysis->timeline;
    analysis_require(analysis, &gaps_fold);
    analysis_require(analysis, &scope_paths_fold);
    finder->own_code = analysis_require(analysis, &own_code_fold);
    finder->frameworks = analysis_require(analysis, &frameworks_fold);
    finder->wall_time =
        (struct wall_time){analysis->timeline, finder->frameworks, &analysis->options};
    finder->steps.time = &finder->wall_time.account;
}

static void close_finder(void *state)
{
    struct step_finder *finder = state;
    VECTOR_EACH (process, &finder->by_process)
        free_process(*process);
    for (int kind = 0; kind < STEP_KIND_COUNT; kind++)
        step_series_free(&finder->results[kind]);
    wall_time_free(&finder->wall_time);
    step_matcher_free(&finder->matcher);
    VECTOR_FREE(&finder->by_process);
    VECTOR_FREE(&finder->by_thread);
    VECTOR_FREE(&finder->by_work);
    VECTOR_FREE(&finder->phase_by_path);
}

const struct fold steps_fold = {
    .size = sizeof(struct step_finder),
    .open = open_finder,
    .add = add_steps,
    .takes_parts = true,
    .end_part = end_part,
    .finish = finish,
    .close = close_finder,
};
