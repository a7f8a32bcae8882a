#include "analysis/steps/loops.h"

#include "analysis/steps/pass_finder.h"

enum { MOST_LOOPS = 128, LEAST_SURE_TURNS = 3, MOST_UNEXPLAINED_VISITS = 8 };
/* A model's first call may launch a little before its first layer. */
enum { MOST_LEADING_LAUNCHES = 4 };

struct landmark_mark {
    struct step_mark mark;
    uint64_t visit;
    int64_t launch_ns;
    bool leads_call;
};

static const int body_figures[BODY_PARTS] = {FIGURE_OPERATIONS, FIGURE_BUSY,     FIGURE_WAITS,
                                             FIGURE_TRANSFERS,  FIGURE_PRODUCTS, FIGURE_ATTENTIONS};

static uint64_t operations_since(const struct step_meter *meter, const struct step_mark *mark)
{
    return meter->figures.of[FIGURE_OPERATIONS] - mark->figures.of[FIGURE_OPERATIONS];
}

static void weigh_turn(struct loop *loop, const struct step_figures *end)
{
    /* The second turn also speaks for the first. */
    uint64_t turns = loop->series.count == 1 ? 2 : 1;
    bool is_own = false, exchanges = false;
#pragma GCC unroll 8
    for (int part = 0; part < BODY_PARTS; part++) {
        uint64_t amount =
            end->of[body_figures[part]] - loop->series.start.figures.of[body_figures[part]];
        uint64_t own = part == BODY_BUSY && is_own ? amount : LESSER(amount, loop->last[part]);
        is_own |= part == BODY_OPERATIONS && own == amount && loop->series.count > 1;
        loop->own[part] += own * turns;
        loop->last[part] = amount;
        if (part == BODY_OPERATIONS)
            loop->own_squares += (double)(int64_t)(own * own * turns);
        exchanges |= own && (part == BODY_WAITS || part == BODY_TRANSFERS);
    }
    loop->own_turns_with_exchange += exchanges ? turns : 0;
}

static void close_turn(struct loop *loop, const struct step_meter *meter,
                       const struct step_figures *end)
{
    weigh_turn(loop, end);
    step_series_close(&loop->series, meter, end);
}

static void drop(struct loop *loop)
{
    step_series_free(&loop->series);
    pass_finder_free(loop->pass_finder);
    loop->pass_finder = NULL;
    loop->is_dropped = true;
}

static struct loop *new_loop(struct loops *loops, const struct landmark *head, enum step_kind kind)
{
    if (loops->all.count == MOST_LOOPS) {
        /* The young have yet to show their size. */
        struct loop **least = loops->all.items, **end = least + loops->all.count--;
        for (struct loop **loop = least; loop < loops->all.items + MOST_LOOPS / 2; loop++)
            least = (*loop)->own[BODY_OPERATIONS] < (*least)->own[BODY_OPERATIONS] ? loop : least;
        drop(*least);
        for (; least + 1 < end; least++)
            least[0] = least[1];
    }
    struct loop *loop = ARENA_NEW(&loops->arena, struct loop);
    loop->head = head;
    loop->series.kind = kind;
    VECTOR_PUSH(&loops->all, loop);
    return loop;
}

/* ---- Passes through equal layers ---- */

static void begin_passes(struct loops *loops, struct loop *layers, const struct step_meter *meter)
{
    struct pass_finder *finder = layers->pass_finder;
    if (!pass_finder_decide(finder))
        return;
    struct loop *passes = new_loop(loops, layers->head, STEPS_BY_SEQUENCE);
    if (layers->is_dropped)
        return;
    finder->passes = passes;
    passes->layers = layers;
    passes->first_turn = layers->first_turn;
    passes->series.doubt = finder->is_timed ? DOUBT_TIMED_PASSES : DOUBT_NONE;
    for (size_t i = 0; i < finder->held.count; i += finder->period) {
        if (i)
            close_turn(passes, meter, &finder->held.items[i].mark.figures);
        step_series_open(&passes->series, &finder->held.items[i].mark);
    }
    finder->turns = finder->held.count;
    VECTOR_FREE(&finder->held);
}

static APART void follow_passes(struct loops *loops, struct loop *layers,
                                const struct step_meter *meter, const struct launch_view *launch)
{
    struct pass_finder *finder = layers->pass_finder;
    if (!finder->is_decided) {
        bool is_same_call = launch->site->region->entries == finder->entries;
        if (is_same_call && pass_finder_hold(finder, &layers->series.start, launch->time_ns))
            return;
        begin_passes(loops, layers, meter);
    }
    struct loop *passes = layers->is_dropped ? NULL : finder->passes;
    if (passes && !passes->is_dropped && finder->turns++ % finder->period == 0) {
        close_turn(passes, meter, &meter->figures);
        step_series_open(&passes->series, &layers->series.start);
    }
}

/* ---- Turns ---- */

static void turn(struct loops *loops, struct loop *loop, const struct step_meter *meter,
                 const struct launch_view *launch, struct landmark *tail)
{
    weigh_turn(loop, &meter->figures);
    step_series_turn(&loop->series, meter);
    loop->turn_before = loop->last_turn;
    loop->last_turn = loops->visits;
    loop->has_left = false;
    if (tail && tail->tail_of[0] != loop) {
        tail->tail_of[1] = tail->tail_of[0];
        tail->tail_of[0] = loop;
    }
    if (UNLIKELY(loop->pass_finder))
        follow_passes(loops, loop, meter, launch);
}

static void remember(struct loops *loops, struct landmark *landmark, const struct step_meter *meter,
                     const struct launch_view *launch)
{
    if (!landmark->mark)
        landmark->mark = ARENA_NEW(&loops->arena, struct landmark_mark);
    *landmark->mark =
        (struct landmark_mark){step_meter_first_mark(meter), loops->visits, launch->time_ns,
                               loops->launches_in_region <= MOST_LEADING_LAUNCHES};
}

/* A loop that has ended, and whose work this one now does from another line: as after a warm-up. */
static struct loop *loop_continued(const struct loops *loops, const struct landmark *head,
                                   enum step_kind kind, uint64_t operations)
{
    VECTOR_EACH (each, &loops->all) {
        struct loop *loop = *each;
        if (loop->series.kind == kind && loop->head->site->name == head->site->name &&
            loop->last[BODY_OPERATIONS] == operations && loop->last_turn < head->mark->visit &&
            !loop->layers)
            return loop;
    }
    return NULL;
}

static const struct stack *common_caller(const struct stack *a, const struct stack *b)
{
    while (a && b && a != b) {
        uint32_t depth = GREATER(a->depth, b->depth);
        a = a->depth == depth ? a->parent : a;
        b = b->depth == depth ? b->parent : b;
    }
    return a == b ? a : NULL;
}

/* A model that goes on to something new, outside the call that a loop has kept to, has had its
 * layers. */
static void note_new_in_model(struct loops *loops, const struct site *site)
{
    VECTOR_EACH (each, &loops->all) {
        struct loop *loop = *each;
        if (loop->head->site->region == site->region && loop->series.kind == STEPS_BY_SEQUENCE)
            loop->was_outrun |= common_caller(loop->body, site->stack) != loop->body;
    }
}

static void begin_loop(struct loops *loops, struct landmark *head, const struct step_meter *meter,
                       const struct launch_view *launch, struct landmark *tail)
{
    const struct landmark_mark *first = head->mark;
    const struct region *region = head->site->region;
    enum step_kind kind = region && head == &region->landmark ? STEPS_BY_LOOP : STEPS_BY_SEQUENCE;
    uint64_t turns = head->visits;
    struct loop *loop =
        loop_continued(loops, head, kind, operations_since(meter, &first->mark) / turns);
    if (loop) {
        close_turn(loop, meter, loop->has_left ? &loop->left.figures : &first->mark.figures);
    } else {
        loop = new_loop(loops, head, kind);
        loop->first_turn = first->visit;
        loop->body = common_caller(head->site->stack, tail ? tail->site->stack : NULL);
        if (kind == STEPS_BY_SEQUENCE && head->site->in_layer && first->leads_call && turns == 1 &&
            region->kind == REGION_MODEL)
            loop->pass_finder = pass_finder_new(region->entries, &first->mark, first->launch_ns);
    }
    step_series_open(&loop->series, &first->mark);
    if (turns > 1)
        step_series_close_many(&loop->series, &meter->figures, turns);
    loop->last_turn = head->last_visit;
    head->loop = loop;
    head->begins_loop = true;
    turn(loops, loop, meter, launch, tail);
}

static struct loop *loop_around(const struct loops *loops, const struct landmark *landmark)
{
    struct loop *found = NULL;
    VECTOR_EACH (each, &loops->all)
        if ((*each)->last_turn > landmark->last_visit &&
            (*each)->turn_before <= landmark->last_visit &&
            (!found || (*each)->series.count > found->series.count))
            found = *each;
    return found;
}

/* A turn may lack its usual start, as when another kernel suits its sizes. The body is then met a
 * second time, a whole turn after the first. */
static bool has_missed_turn(const struct loops *loops, const struct landmark *landmark,
                            const struct step_meter *meter)
{
    const struct loop *loop = landmark->loop;
    uint64_t usual_visits = loop->last_turn - loop->turn_before;
    return loop->series.count >= LEAST_SURE_TURNS &&
           (!loop->has_left ||
            operations_since(meter, &loop->left) <= loop->last[BODY_OPERATIONS] + 1) &&
           operations_since(meter, &loop->series.start) >= loop->last[BODY_OPERATIONS] &&
           (loops->visits - landmark->last_visit) * 4 >= usual_visits * 3;
}

/* For a landmark that is new, or that has come again without its loop. */
static APART void explain(struct loops *loops, struct landmark *landmark,
                          const struct step_meter *meter, const struct launch_view *launch,
                          struct landmark *tail)
{
    struct loop *loop = landmark->loop, *around = NULL;
    bool is_sure = loop && loop->series.count >= LEAST_SURE_TURNS;
    const struct region *region = launch->site->region;
    if (!landmark->last_visit && !launch->enters && region && region->kind == REGION_MODEL)
        note_new_in_model(loops, launch->site);
    if (loop && !loop->is_dropped && has_missed_turn(loops, landmark, meter)) {
        turn(loops, loop, meter, launch, NULL);
    } else if (landmark->last_visit && (around = loop_around(loops, landmark))) {
        landmark->loop = around;
        /* A loop that has hardly turned may be chance, and this landmark's own be yet to come. */
        bool keeps_mark = landmark->visits && around->series.count < LEAST_SURE_TURNS;
        landmark->visits = keeps_mark ? landmark->visits + 1 : 0;
    } else if (!landmark->visits) {
        remember(loops, landmark, meter, launch);
        landmark->visits = 1;
    } else if (is_sure && landmark->visits < MOST_UNEXPLAINED_VISITS) {
        landmark->visits++;
    } else {
        begin_loop(loops, landmark, meter, launch, tail);
    }
}

static void leave(struct loop *loop, const struct step_meter *meter,
                  const struct launch_view *launch)
{
    step_meter_mark(meter, &loop->left);
    loop->has_left = true;
    loop->left_within_call = !launch->enters && launch->site->region == loop->head->site->region;
}

void loops_visit_slowly(struct loops *loops, const struct step_meter *meter,
                        const struct launch_view *launch, struct landmark *landmark,
                        struct landmark *previous)
{
    struct loop *loop = landmark->loop;
    if (landmark->begins_loop) {
        if (!loop->is_dropped)
            turn(loops, loop, meter, launch, previous);
    } else if (!loop || loop->last_turn <= landmark->last_visit) {
        explain(loops, landmark, meter, launch, previous);
    }
    for (size_t i = 0; previous && i < COUNT_OF(previous->tail_of); i++)
        if (previous->tail_of[i] && previous->tail_of[i]->last_turn != loops->visits)
            leave(previous->tail_of[i], meter, launch);
}

static const struct step_figures *end_of(const struct loop *loop, const struct step_meter *meter)
{
    const struct loop *inner = loop->layers ? loop->layers : loop;
    return inner->has_left ? &inner->left.figures : &meter->figures;
}

void loops_finish(struct loops *loops, const struct step_meter *meter)
{
    for (size_t i = 0; i < loops->all.count; i++) {
        struct loop *loop = loops->all.items[i];
        if (loop->pass_finder && !loop->pass_finder->is_decided && loops->all.count < MOST_LOOPS)
            begin_passes(loops, loop, meter);
        close_turn(loop, meter, end_of(loop, meter));
    }
}

void loops_free(struct loops *loops)
{
    VECTOR_EACH (loop, &loops->all)
        drop(*loop);
    VECTOR_FREE(&loops->all);
    arena_free(&loops->arena);
}
