#include "analysis/replay/predictor.h"

#include "analysis/replay/tracing.h"
#include "print/units.h"

#include <math.h>

/* More take several times as long so, and their step seldom fits in one graph. */
enum { MOST_INPUTS_SIDE_BY_SIDE = 64 };

static bool wants_scope(const void *context, const char *name)
{
    const struct changes *changes = context;
    for (size_t i = 0; i < changes->count; i++)
        if (change_names_scope(&changes->items[i], name))
            return true;
    return false;
}

static void open_predictor(void *state, struct analysis *analysis)
{
    struct predictor *predictor = state;
    predictor->analysis = analysis;
    predictor->own_code = analysis_require(analysis, &own_code_fold);
    predictor->places = analysis_require(analysis, &places_fold);
    predictor->steps = analysis_require(analysis, &steps_fold);
    predictor->steps->draw = &predictor->draw;
    predictor->draw.timeline = analysis->timeline;
    predictor->draw.context = analysis->options.changes;
    predictor->draw.wants_scope = analysis->options.changes ? wants_scope : NULL;
}

static void give_steps(const struct predictor *predictor, struct replay *replay)
{
    VECTOR_EACH (step, &predictor->draw.steps) {
        if (step->part != replay->stretch->part || step->start_ns < replay->stretch->from_ns ||
            step->end_ns > replay->stretch->to_ns)
            continue;
        const struct step_group *group = steps_group_of(predictor->steps, step);
        if (group)
            VECTOR_PUSH(&replay->steps,
                        (struct replayed_step){step->process, step->start_ns, step->end_ns,
                                               step->wall_ns,
                                               (uint32_t)(group - predictor->steps->rows.items)});
    }
    replay_settle_steps(replay);
}

/* A group's drawn steps stand for all of its own. False if the replay has none. */
static bool weigh_steps(struct predictor *predictor, const struct replay *replay)
{
    struct step_time *times = memory_zeroed(replay->steps.count + 1, sizeof *times);
    bool has_any = false;
    replay_time_steps(replay, &(struct timing){.times_ns = replay->graph.recorded_ns.items}, times);
    for (size_t i = 0; i < replay->steps.count; i++) {
        const struct replayed_step *step = &replay->steps.items[i];
        has_any |= times[i].end_node != NONE;
        if (times[i].end_node != NONE)
            predictor->groups.items[step->group].drawn_ns += (double)step->wall_ns;
    }
    free(times);
    return has_any;
}

static void take_as_pieces(struct predictor *predictor)
{
    size_t usual = 0;
    for (size_t i = 0; i < predictor->groups.count; i++)
        usual = predictor->groups.items[i].count > predictor->groups.items[usual].count ? i : usual;
    predictor->is_piecewise = true;
    VECTOR_EACH (replay, &predictor->replays) {
        replay_take_as_one_step(replay, (uint32_t)usual);
        weigh_steps(predictor, replay);
    }
}

static void find_steps(struct predictor *predictor)
{
    bool has_whole_step = false;
    VECTOR_EACH (group, &predictor->steps->rows)
        VECTOR_PUSH(&predictor->groups,
                    (struct predicted_group){histogram_quantile(&group->walls, 0.5),
                                             group->walls.total, group->walls.count});
    predictor->has_steps = predictor->groups.count > 0;
    VECTOR_EACH (replay, &predictor->replays) {
        give_steps(predictor, replay);
        has_whole_step |= weigh_steps(predictor, replay);
    }
    if (!predictor->has_steps)
        VECTOR_PUSH(&predictor->groups,
                    (struct predicted_group){predictor->draw.span_ns, .count = 1});
    if (!has_whole_step)
        take_as_pieces(predictor);
    if (predictor->has_steps)
        return;
    struct predicted_group *run = predictor->groups.items;
    run->total_ns = run->median_ns =
        GREATER(run->median_ns, llround(run->drawn_ns / GREATER(predictor->draw.part, 1)));
}

static void complete_replay(struct predictor *predictor, struct replay *replay)
{
    const struct kept_stretch *stretch = replay->stretch;
    tracing_find_costs(replay);
    host_sites_add(&predictor->sites, replay, predictor->places);
    for (enum unknown unknown = 0; unknown < UNKNOWN_COUNT; unknown++)
        predictor->unknowns[unknown] += replay->unknowns[unknown];
    for (size_t i = 0; i < stretch->operations.count; i++)
        predictor->has_unmeasured_costs |=
            !costs_are_measured(&replay->costs.items[replay->operations[i].costs]);
    for (size_t i = 0; i < stretch->calls.count; i++) /* some show only by their times */
        if (replay->calls[i].waits && stretch->calls.items[i].stack)
            *VECTOR_AT(&predictor->draw.waits_by_stack, stretch->calls.items[i].stack->index) =
                true;
}

static void make_replays(struct predictor *predictor)
{
    struct draw *draw = &predictor->draw;
    size_t count = 0;
    draw_finish(draw);
    VECTOR_EACH (stretch, &draw->kept)
        replay_build(VECTOR_AT(&predictor->replays, stretch - draw->kept.items), *stretch,
                     draw->timeline, draw_launch_ns(draw));
    find_steps(predictor);
    VECTOR_EACH (replay, &predictor->replays) {
        if (replay->steps.count) {
            complete_replay(predictor, replay);
            predictor->replays.items[count++] = *replay;
        } else {
            replay_free(replay);
        }
    }
    predictor->replays.count = count;
}

static void finish_predictor(void *state)
{
    struct predictor *predictor = state;
    make_replays(predictor);
    struct prediction untraced = predict(predictor, &(struct changes){0}, WISH_BOUNDS);
    for (size_t i = 0; i < predictor->groups.count; i++) {
        struct predicted_group *group = &predictor->groups.items[i];
        const struct predicted_group *usual = &predictor->groups.items[predictor->usual];
        group->untraced = untraced.groups.items[i];
        if (group->untraced.steps && (!usual->untraced.steps || group->count > usual->count))
            predictor->usual = i;
    }
    prediction_free(&untraced);
}

static void close_predictor(void *state)
{
    struct predictor *predictor = state;
    VECTOR_EACH (replay, &predictor->replays)
        replay_free(replay);
    VECTOR_FREE(&predictor->replays);
    VECTOR_FREE(&predictor->groups);
    host_sites_free(&predictor->sites);
    draw_free(&predictor->draw);
}

const struct fold predictor_fold = {
    .size = sizeof(struct predictor),
    .open = open_predictor,
    .takes_parts = true,
    .finish = finish_predictor,
    .close = close_predictor,
};

static void open_job_predictor(void *state, struct analysis *analysis)
{
    static const struct fold side_by_side = {0}; /* since it takes no parts */
    const struct changes *changes = analysis->options.changes;
    *(struct predictor **)state = analysis_require(analysis, &predictor_fold);
    if (timeline_input_count(analysis->timeline) <= MOST_INPUTS_SIDE_BY_SIDE ||
        (changes && changes_of_kind(changes, CHANGE_PUNCTUAL) |
                        changes_of_kind(changes, CHANGE_OVERLAP_COMMUNICATION)))
        analysis_require(analysis, &side_by_side);
}

const struct fold job_predictor_fold = {
    .size = sizeof(struct predictor *),
    .open = open_job_predictor,
    .takes_parts = true,
};

const struct estimate *untraced_estimate(const struct predictor *predictor, size_t group)
{
    const struct estimate *estimate =
        group < predictor->groups.count ? &predictor->groups.items[group].untraced : NULL;
    return estimate && estimate->steps ? estimate : NULL;
}

void predictor_add_notes(const struct predictor *predictor, struct table *table)
{
    static const char *const phrases[UNKNOWN_COUNT] = {
        [UNKNOWN_WAIT] = "what the host waited for",
        [UNKNOWN_QUEUE_WAIT] = "what a queue waited for",
        [UNKNOWN_GRAPH] = "which node of a graph follows which",
        [UNKNOWN_LAUNCH] = "which call launched an operation",
        [UNKNOWN_HAND_OVER] = "what woke a helping thread",
        [UNKNOWN_RANKS] = "what the other ranks did in some communication",
        [UNKNOWN_TURNS] = "how long a process waited for its turn on a shared device",
        [UNKNOWN_TIMES] = "exactly when an operation ran",
    };
    struct buffer missing = {0};
    for (enum unknown unknown = 0; unknown < UNKNOWN_COUNT; unknown++) {
        uint64_t count = predictor->unknowns[unknown];
        if (count && phrases[unknown])
            buffer_printf(&missing, "%s%s (%s time%s)", missing.count ? "; " : "", phrases[unknown],
                          count_text((int64_t)count).text, plural(count));
    }
    if (missing.count)
        table_add_note(table, NOTE_INFO,
                       "The bound is wider, since these are inferred or missing: %s.",
                       buffer_text(&missing));
    VECTOR_FREE(&missing);
    uint64_t cycles = predictor->unknowns[UNKNOWN_ORDER];
    if (cycles)
        table_add_note(table, NOTE_WARNING,
                       "Times contradict what waits for what, as when clocks are skewed: %s "
                       "cycle%s had to be broken.",
                       count_text((int64_t)cycles).text, plural(cycles));
    if (predictor->has_steps && predictor->is_piecewise)
        table_add_note(table, NOTE_INFO,
                       "No step was kept whole, so pieces stand for them, and the bound is wider. "
                       "--from and --to around a few steps would be surer.");
    if (predictor->has_unmeasured_costs)
        table_add_note(table, NOTE_INFO,
                       "Tracing's cost was not measured for this tape. It is estimated from the "
                       "quickest launches, so the bound is wider. On CUDA, 'gputape calibrate' "
                       "measures it for later recordings.");
}
