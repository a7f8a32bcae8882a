#include "analysis/steps.h"

#include "analysis/busy.h"
#include "analysis/own_code.h"
#include "analysis/phases.h"
#include "analysis/step_sequence.h"
#include "base/hash.h"
#include "timeline/step_rule.h"

#include <string.h>

/* Scopes that may be steps: the outermost few of the user's, and the outermost module. */
enum { USER_LEVELS = 3, MODULE_LEVEL = USER_LEVELS, LEVELS };
enum { LEAST_STEPS = 3, MOST_SEQUENCES = 2, MOST_ENDINGS = 256 };

struct scope_cursor {
    struct step_cursor cursor;
    int64_t begin_ns;         /* of the latest scope */
    struct step_figures left; /* when the work last left it */
};

/* Steps that end at a moment on the host: the work launched after it is the next step's. */
struct ending_cursor {
    struct step_cursor cursor;
    VECTOR(int64_t) endings_ns; /* those that the device has not yet reached */
};

struct stepped_process {
    struct step_meter meter;
    bool began;
    int64_t busy_until_ns;
    uint64_t scope_id, launch_id, counted_inside;
    struct scope_cursor *inside[LEVELS];
    struct map scope_cursors;
    struct ending_cursor optimiser, frames;
    struct step_cursor graphs;
    const struct name *frames_name;
    struct step_sequence *sequence;
};

/* Slowly moving averages, against which an operation or its gap stands out. */
struct usual {
    uint32_t shape;
    int64_t duration_ns, gap_ns;
};

struct step_finder {
    struct steps steps;
    const char *wanted;
    struct own_code *own_code;
    const struct timeline *timeline;
    struct step_sources sources;
    VECTOR(struct stepped_process *) processes;
    VECTOR(struct usual) by_work;
    size_t sequence_count;
    struct arena arena;
};

static RARELY struct stepped_process *new_process(struct step_finder *finder)
{
    struct stepped_process *process = ARENA_NEW(&finder->arena, struct stepped_process);
    process->optimiser.cursor.source = step_sources_find(&finder->sources, STEPS_BY_OPTIMISER, 0);
    process->frames.cursor.source = step_sources_find(&finder->sources, STEPS_BY_FRAME, 0);
    process->graphs.source = step_sources_find(&finder->sources, STEPS_BY_GRAPH, 0);
    return process;
}

static struct stepped_process *process_of(struct step_finder *finder, const struct process *process)
{
    struct stepped_process **found = VECTOR_AT(&finder->processes, process->index);
    return LIKELY(*found) ? *found : (*found = new_process(finder));
}

struct candidate {
    const struct scope *scope;
    const struct scope_path *path;
};

static void find_candidates(struct step_finder *finder, const struct scope *scope,
                            struct candidate candidates[LEVELS])
{

    for (const struct scope_path *path = scope_path_of(scope); scope && path;
         scope = scope->parent, path = scope_path_current(path->parent)) {
        struct candidate candidate = {scope, path};

        if (finder->wanted) {
            if (step_name_matches(finder->wanted, scope->name->text))
                candidates[0] = candidate;
        } else if (scope->kind == SCOPE_MODULE) {
            candidates[MODULE_LEVEL] = candidate;
        } else if (scope->kind == SCOPE_USER) {
            memmove(candidates + 1, candidates, (USER_LEVELS - 1) * sizeof candidate);
            candidates[0] = candidate;
        }
    }
}

static struct scope_cursor *cursor_of(struct step_finder *finder, struct stepped_process *process,
                                      const struct scope_path *path, unsigned level)
{
    const struct family *family = path->label->family;
    uint64_t key = family->names_parts ? (uint64_t)path->label->index << 32 : family->index;
    key = finder->wanted ? 0 : key * LEVELS + level;
    struct scope_cursor *cursor = map_get(&process->scope_cursors, key);
    struct step_source *source =
        cursor ? NULL : step_sources_find(&finder->sources, STEPS_BY_SCOPE, key);
    if (source) {
        cursor = ARENA_NEW(&finder->arena, struct scope_cursor);
        *cursor = (struct scope_cursor){{source}, TIME_UNKNOWN};
        source->path = source->path ? source->path : path;
        map_put(&process->scope_cursors, key, cursor);
    }
    return cursor;
}

/* Credits the sources whose scopes the process is in with its operations since the last time. */
static void count_inside(struct stepped_process *process)
{
    uint64_t count = process->meter.figures.of[FIGURE_OPERATIONS];
    for (unsigned level = 0; level < LEVELS; level++)
        if (process->inside[level])
            process->inside[level]->cursor.source->inside += count - process->counted_inside;
    process->counted_inside = count;
}

static APART void follow_scopes(struct step_finder *finder, struct stepped_process *process,
                                const struct scope *scope)
{
    struct candidate candidates[LEVELS] = {0};
    count_inside(process);
    find_candidates(finder, scope, candidates);
    for (unsigned level = 0; level < LEVELS; level++) {
        const struct candidate *found = &candidates[level];
        struct scope_cursor *cursor =
            found->scope ? cursor_of(finder, process, found->path, level) : NULL;
        if (process->inside[level] && process->inside[level] != cursor)
            process->inside[level]->left = process->meter.figures;
        process->inside[level] = cursor;
        /* Borrowed scopes and copies continue a step, and queues may finish steps out of order. */
        if (cursor && found->scope->thread && !found->scope->original &&
            found->scope->begin_ns > cursor->begin_ns) {
            cursor->begin_ns = found->scope->begin_ns;
            step_cursor_turn(&cursor->cursor, &process->meter, found->path->label,
                             found->scope->name);
        }
    }
}

static void follow_endings(struct ending_cursor *steps, const struct step_meter *meter,
                           int64_t launch_ns)
{
    size_t passed = 0;
    while (passed < steps->endings_ns.count && steps->endings_ns.items[passed] <= launch_ns)
        passed++;
    if (!passed)
        return;
    steps->endings_ns.count -= passed;
    memmove(steps->endings_ns.items, steps->endings_ns.items + passed,
            steps->endings_ns.count * sizeof(int64_t));
    step_cursor_turn(&steps->cursor, meter, NULL, NULL);
}

static void add_ending(struct ending_cursor *steps, int64_t time_ns)
{
    if (steps->endings_ns.count < MOST_ENDINGS)
        VECTOR_PUSH(&steps->endings_ns, time_ns);
}

/* It does not depend on the tape, so that two tapes' steps can be matched. */
static RARELY uint32_t shape_of(const struct work *work)
{
    uint64_t hash = hash_bytes(work->kind, work->name->text, work->name->length);
    return (uint32_t)hash_bytes(hash, work->grid, sizeof work->grid) | 1;
}

static int64_t excess_over(int64_t *usual_ns, int64_t value_ns)
{
    int64_t excess_ns = value_ns - *usual_ns;
    *usual_ns += excess_ns < 0 ? excess_ns / 2 : excess_ns / 16;
    return excess_ns;
}

static struct step_operation describe(struct step_finder *finder, struct stepped_process *process,
                                      const struct operation *operation, const struct gap *gap,
                                      unsigned traits)
{
    const struct work *work = operation->work;
    struct usual *usual = VECTOR_AT(&finder->by_work, work->index);
    int64_t from_ns = GREATER(operation->start_ns, process->busy_until_ns);
    uint64_t launch_id = operation->launch ? operation->launch->launch_id : 0;
    uint64_t site =
        (uint64_t)(operation->stack ? operation->stack->index : 0) << 32 | work->name->index;
    struct process_gap own_gap = gap_in_process(gap, operation, from_ns - process->busy_until_ns);
    struct step_operation described = {
        .start_ns = operation->start_ns,
        .gap_ns = own_gap.ns,
        .between_requests_ns = own_gap.between_requests_ns,
        .busy_ns = GREATER(operation->end_ns - from_ns, 0),
        .work = work,
        .site = (uint32_t)hash_mix(site, operation->node),
        .cause = own_gap.cause,
        .new_launch = !launch_id || launch_id != process->launch_id,
        .replayed = operation->flags & OPERATION_REPLAYED || work->kind == OPERATION_GRAPH,
        .is_new = traits & TRAIT_NEW,
        .is_autotuning = traits & TRAIT_AUTOTUNING,
    };
    int64_t excess_ns = excess_over(&usual->duration_ns, operation_duration_ns(operation));
    int64_t gap_excess_ns =
        described.cause == IDLE_NOT_RECORDED ? 0 : excess_over(&usual->gap_ns, described.gap_ns);
    if (UNLIKELY(!usual->shape))
        *usual = (struct usual){shape_of(work), operation_duration_ns(operation)};
    described.shape = usual->shape;
    described.excess_is_gap = gap_excess_ns > excess_ns;
    described.excess_ns = GREATER(gap_excess_ns, excess_ns);
    described.frame = described.excess_is_gap && gap->ns
                          ? gap->frame
                          : own_code_frame(finder->own_code, operation->stack);
    process->busy_until_ns = GREATER(from_ns, operation->end_ns);
    process->launch_id = launch_id;
    return described;
}

static RARELY void begin_process(struct step_finder *finder, struct stepped_process *process,
                                 int64_t time_ns)
{
    process->began = true;
    process->busy_until_ns = process->meter.end_ns = time_ns;
    step_cursor_turn(&process->optimiser.cursor, &process->meter, NULL, NULL);
    step_cursor_turn(&process->frames.cursor, &process->meter, NULL, NULL);
    if (!finder->wanted && finder->sequence_count++ < MOST_SEQUENCES)
        process->sequence = ARENA_NEW(&finder->arena, struct step_sequence);
}

static void add_to_run(struct step_finder *finder, const struct operation *operation,
                       const struct gap *device_gap, int64_t added_ns)
{
    uint64_t *figures = finder->steps.run.of;
    struct process_gap gap = gap_in_process(device_gap, operation, device_gap->ns);
    figures[gap.cause] += (uint64_t)gap.ns;
    figures[FIGURE_BETWEEN_REQUESTS] += (uint64_t)gap.between_requests_ns;
    figures[FIGURE_BUSY] += (uint64_t)added_ns;
}

static void add_operation(struct step_finder *finder, const struct annotated_batch *annotated,
                          size_t position)
{
    const struct operation *operation = annotated->batch->operations[position];
    const struct gap *gap = &annotated->gaps[position];
    struct stepped_process *process = process_of(finder, operation->queue->process);
    if (UNLIKELY(!process->began))
        begin_process(finder, process, operation->start_ns);
    struct step_operation described =
        describe(finder, process, operation, gap, annotated->traits[position]);
    const struct scope *scope = operation->launch ? operation->launch->scope : operation->scope;
    if ((scope ? scope->id : 0) != process->scope_id) {
        follow_scopes(finder, process, scope);
        process->scope_id = scope ? scope->id : 0;
    }
    int64_t launch_ns = operation->launch ? operation->launch->start_ns : operation->start_ns;
    if (process->optimiser.endings_ns.count | process->frames.endings_ns.count) {
        follow_endings(&process->optimiser, &process->meter, launch_ns);
        follow_endings(&process->frames, &process->meter, launch_ns);
    }
    if (described.replayed && described.new_launch)
        step_cursor_turn(&process->graphs, &process->meter, NULL, NULL);
    if (process->sequence)
        step_sequence_add(process->sequence, &finder->sources, &process->meter, &described);
    step_meter_add(&process->meter, &described);
    finder->steps.operations++;
    add_to_run(finder, operation, gap, annotated->busy[position].added_ns);
}

static void add_present(struct step_finder *finder, const struct batch_event *event)
{
    struct stepped_process *process = process_of(finder, event->moment->thread->process);
    const struct name *name =
        timeline_name(finder->timeline, RECORD_AS(present, event->moment->record)->name);
    if (!process->frames_name)
        process->frames_name = name;
    if (name == process->frames_name)
        add_ending(&process->frames, event->time_ns);
}

static APART void add_aside(struct step_finder *finder, const struct batch_event *event)
{
    if (moment_record_of(event, RECORD_present) && event->moment->thread)
        add_present(finder, event);
    else if (event->kind == EVENT_SCOPE_END && step_ends_with(event->scope))
        add_ending(&process_of(finder, event->scope->thread->process)->optimiser, event->time_ns);
}

static HOT_LOOP void add_steps(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++)
            if (operation_is_busy(batch_launched_operation(batch, i)))
                add_operation(state, annotated, i);
        if (walk.aside)
            add_aside(state, walk.aside);
    }
}

static bool holds_its_steps(const struct step_source *source)
{
    return source->inside * 10 >= step_source_operations(source) * 9;
}

static void finish_process(struct step_finder *finder, struct stepped_process *process)
{
    const struct step_meter *meter = &process->meter;
    for (unsigned level = 0; level < LEVELS; level++)
        if (process->inside[level])
            process->inside[level]->left = meter->figures;
    MAP_EACH (slot, &process->scope_cursors) {
        struct scope_cursor *cursor = slot->value;
        if (holds_its_steps(cursor->cursor.source))
            step_cursor_close(&cursor->cursor, meter, &cursor->left);
        else
            step_cursor_finish(&cursor->cursor, meter);
    }
    if (process->optimiser.endings_ns.count)
        step_cursor_close(&process->optimiser.cursor, meter, &meter->figures);
    if (process->frames.endings_ns.count)
        step_cursor_close(&process->frames.cursor, meter, &meter->figures);
    step_cursor_finish(&process->graphs, meter);
    if (process->sequence)
        step_sequence_finish(process->sequence, &finder->sources, meter);
}

static bool sounds_like_step(const char *name)
{
    return strcasestr(name, "step") || strcasestr(name, "iter") || strcasestr(name, "frame");
}

/* 0 for a source that does not make steps. */
static int merit_of(const struct step_finder *finder, const struct step_source *source)
{
    enum { NONE, SMALL_SCOPE, GRAPH, SEQUENCE, MODULE, FRAME, OPTIMISER, WHOLE_SCOPE, STEP_SCOPE };
    static const int merits[] = {[STEPS_BY_OPTIMISER] = OPTIMISER,
                                 [STEPS_BY_FRAME] = FRAME,
                                 [STEPS_BY_SEQUENCE] = SEQUENCE,
                                 [STEPS_BY_GRAPH] = GRAPH};
    if (finder->wanted)
        return source->kind == STEPS_BY_SCOPE && step_source_count(source);
    uint64_t covered = step_source_operations(source);
    bool named_step = source->path && sounds_like_step(source->path->label->text);
    if (step_source_count(source) <
            (source->kind == STEPS_BY_SEQUENCE || named_step ? 2 : LEAST_STEPS) ||
        (source->kind != STEPS_BY_SEQUENCE && covered * 4 < finder->steps.operations))
        return NONE;
    if (source->kind != STEPS_BY_SCOPE)
        return merits[source->kind];
    const char *name = source->path->label->text;
    if (source->path->kind == SCOPE_MODULE)
        return MODULE;
    if (strcasestr(name, "epoch") || source->inside * 4 < covered)
        return SMALL_SCOPE;
    return named_step ? STEP_SCOPE : WHOLE_SCOPE;
}

static struct step_source *choose_source(struct step_finder *finder)
{
    struct step_source *best = NULL;
    int best_merit = 0;
    VECTOR_EACH (each, &finder->sources.all) {
        struct step_source *source = *each;
        int merit = merit_of(finder, source);
        /* Among equals the first is the outermost, or the start of the loop. */
        if (merit > best_merit ||
            (merit && merit == best_merit &&
             step_source_operations(source) * 4 > step_source_operations(best) * 5)) {
            best = source;
            best_merit = merit;
        }
    }
    return best;
}

void steps_so_far(struct steps *steps, struct histogram *walls)
{
    struct step_finder *finder = CONTAINER_OF(steps, struct step_finder, steps);
    VECTOR_EACH (process, &finder->processes) {
        if (*process)
            count_inside(*process);
        if (*process && (*process)->sequence)
            step_sequence_hurry((*process)->sequence, &finder->sources);
    }
    struct step_source *best = choose_source(finder);
    for (size_t i = 0; best && i < best->groups.count; i++)
        histogram_merge(walls, &best->groups.items[i].walls);
}

static void finish(void *state)
{
    struct step_finder *finder = state;
    VECTOR_EACH (process, &finder->processes)
        if (*process)
            count_inside(*process);
    VECTOR_EACH (process, &finder->processes)
        if (*process)
            finish_process(finder, *process);
    struct step_source *best = choose_source(finder);
    if (best)
        step_source_settle(best);
    finder->steps.chosen = best;
}

static void open_finder(void *state, struct analysis *analysis)
{
    struct step_finder *finder = state;
    finder->wanted = analysis->options.step;
    finder->timeline = analysis->timeline;
    analysis_require(analysis, &gaps_fold);
    finder->own_code = analysis_require(analysis, &own_code_fold);
    analysis_require(analysis, &scope_paths_fold);
}

static void close_finder(void *state)
{
    struct step_finder *finder = state;
    VECTOR_EACH (process, &finder->processes) {
        if (!*process)
            continue;
        map_free(&(*process)->scope_cursors);
        VECTOR_FREE(&(*process)->optimiser.endings_ns);
        VECTOR_FREE(&(*process)->frames.endings_ns);
        if ((*process)->sequence)
            VECTOR_FREE(&(*process)->sequence->held);
    }
    VECTOR_EACH (source, &finder->sources.all) {
        step_source_free(*source);
        free(*source);
    }
    VECTOR_FREE(&finder->sources.all);
    map_free(&finder->sources.by_key);
    VECTOR_FREE(&finder->processes);
    VECTOR_FREE(&finder->by_work);
    arena_free(&finder->arena);
}

const struct fold steps_fold = {
    .size = sizeof(struct step_finder),
    .open = open_finder,
    .add = add_steps,
    .takes_parts = true,
    .finish = finish,
    .close = close_finder,
};
