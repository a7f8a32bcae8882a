/* Steps are the turns of the innermost loop that holds most of the work, unless that is only a part
 * of a step: a model's layers, or a solver's few stages. */
#include "analysis/steps/loops.h"

#include <math.h>
#include <string.h>

enum { LEAST_TURNS = 3, MOST_STAGES = 8, MOST_LAYERS = 128, MOST_LAYER_OPERATIONS = 100 };

#define LEAST_SHARE 0.2
/* Of the largest loop's share. */
#define LEAST_RELATIVE_SHARE 0.7
/* Loops whose turns differ in number by less than this are two views of one. */
#define LEAST_NESTING 1.5

struct choice {
    const struct loops *loops;
    const struct own_code *own_code;
    double weight, busy_ns;
};

/* By operations and by their time. */
static double share_of(const struct choice *choice, const struct loop *loop)
{
    const uint64_t *own = loop->own;
    double by_count = steps_weight(own[BODY_OPERATIONS], own[BODY_TRANSFERS]) / choice->weight;
    double by_time = choice->busy_ns ? (double)own[BODY_BUSY] / choice->busy_ns : by_count;
    return own[BODY_TRANSFERS] < own[BODY_OPERATIONS] ? (by_count + by_time) / 2 : by_count;
}

/* Small turns count for little: one copy may load a model in a burst, and later write its output.
 */
static double turns_of(const struct loop *loop)
{
    double own = (double)loop->own[BODY_OPERATIONS];
    return loop->own_squares ? own * own / loop->own_squares : (double)loop->series.count;
}

static double turns_in(const struct loop *inner, const struct loop *outer)
{
    return round(2 * turns_of(inner) / turns_of(outer)) / 2;
}

static bool is_nested(const struct loop *inner, const struct loop *outer)
{
    const struct loop *turning = outer->layers ? outer->layers : outer;
    const struct loop *within = inner->layers ? inner->layers : inner;
    return turns_in(inner, outer) >= LEAST_NESTING && turning->first_turn <= within->last_turn &&
           within->first_turn <= turning->last_turn;
}

static bool is_in_model(const struct loop *loop)
{
    const struct region *region = loop->head->site->region;
    return loop->series.kind == STEPS_BY_SEQUENCE && region && region->kind == REGION_MODEL;
}

/* After its last turn, the model had more to do. */
static bool ends_within_model(const struct loop *loop)
{
    return is_in_model(loop) && !loop->layers &&
           (loop->was_outrun || (loop->has_left && loop->left_within_call));
}

static bool holds_layers(const struct choice *choice, const struct loop *loop)
{
    VECTOR_EACH (inner, &choice->loops->all)
        if (ends_within_model(*inner) && is_nested(*inner, loop) &&
            share_of(choice, *inner) >= LEAST_SHARE * share_of(choice, loop))
            return true;
    return false;
}

static bool may_be_steps(const struct choice *choice, const struct loop *loop)
{
    if (loop->layers)
        return !holds_layers(choice, loop->layers) && !ends_within_model(loop->layers);
    VECTOR_EACH (other, &choice->loops->all)
        if ((*other)->layers == loop && may_be_steps(choice, *other))
            return false;
    return !ends_within_model(loop);
}

static bool exchanges_each_turn(const struct loop *loop)
{
    return loop->own_turns_with_exchange * 2 > loop->series.count;
}

enum nesting { NESTING_UNKNOWN, NESTING_REAL, NESTING_BY_CONDITION };

static size_t indentation_of(const struct frame *frame)
{
    return strspn(frame->source->text, " \t");
}

/* Python's source shows whether rarer work is an outer loop's, or under an `if` in the same one. */
static enum nesting nesting_of(const struct choice *choice, const struct loop *inner,
                               const struct loop *outer)
{
    const struct stack *often = inner->head->site->stack, *rarely = outer->head->site->stack;
    const struct frame *often_line = own_code_usual(choice->own_code, often);
    while (often && rarely && often->parent != rarely->parent) {
        uint32_t depth = GREATER(often->depth, rarely->depth);
        often = often->depth == depth ? often->parent : often;
        rarely = rarely->depth == depth ? rarely->parent : rarely;
    }
    if (!often || !rarely || often == rarely || often->frame->language != LANGUAGE_PYTHON ||
        !often->frame->source->length || !rarely->frame->source->length)
        return NESTING_UNKNOWN;
    if (indentation_of(rarely->frame) > indentation_of(often->frame))
        return NESTING_BY_CONDITION;
    bool calls_own_code = often_line && (often_line->path != often->frame->path ||
                                         often_line->line != often->frame->line);
    return indentation_of(rarely->frame) < indentation_of(often->frame) || calls_own_code
               ? NESTING_REAL
               : NESTING_UNKNOWN;
}

enum standing { IS_STEP, MAY_BE_STEP, MAY_BE_PART, IS_PART };

/* Of a turn of `inner`, beside one of `outer`. */
static enum standing standing_of(const struct choice *choice, const struct loop *inner,
                                 const struct loop *outer)
{
    double turns = turns_in(inner, outer);
    enum nesting nesting = nesting_of(choice, inner, outer);
    if (inner->layers || holds_layers(choice, inner) || nesting == NESTING_BY_CONDITION)
        return IS_STEP;
    if (is_in_model(inner) && inner->head->site->in_layer && turns <= MOST_LAYERS)
        return IS_PART;
    if (turns < LEAST_TURNS - 0.5 && outer->series.count >= LEAST_TURNS)
        return IS_PART;
    if (exchanges_each_turn(inner))
        return inner->head->site->stack ? IS_STEP : MAY_BE_STEP;
    bool multiplies =
        inner->own[BODY_PRODUCTS] + inner->own[BODY_ATTENTIONS] >= inner->series.count / 2;
    bool is_short = turns <= (double)outer->series.count && nesting == NESTING_REAL;
    if (turns <= MOST_STAGES && outer->head->site->stack && exchanges_each_turn(outer) &&
        turns <= (double)outer->series.count)
        return IS_PART;
    return turns <= MOST_STAGES || (turns <= MOST_LAYERS && (multiplies || is_short)) ? MAY_BE_PART
                                                                                      : MAY_BE_STEP;
}

/* Of two views of one loop: a line is surer than a launch, and the first begins where it does. */
static bool is_better_view(const struct choice *choice, const struct loop *loop,
                           const struct loop *other)
{
    double lead = share_of(choice, loop) / share_of(choice, other);
    if (loop->series.kind != other->series.kind && loop->series.count != other->series.count &&
        lead > 0.9 && lead < 1.1)
        return loop->series.kind == STEPS_BY_LOOP;
    return lead > 1.05 || (lead > 0.95 && loop->first_turn < other->first_turn);
}

/* Among those with at least this share; and with `inner`, around that. */
static struct loop *innermost(const struct choice *choice, double least_share,
                              const struct loop *inner)
{
    struct loop *found = NULL;
    VECTOR_EACH (each, &choice->loops->all) {
        struct loop *loop = *each;
        if (loop->series.count < (inner ? 2 : LEAST_TURNS) ||
            share_of(choice, loop) < least_share || (inner && !is_nested(inner, loop)) ||
            !may_be_steps(choice, loop))
            continue;
        if (!found || is_nested(loop, found) ||
            (!is_nested(found, loop) && is_better_view(choice, loop, found)))
            found = loop;
    }
    return found;
}

static struct step_anchor anchor_of(const struct choice *choice, const struct loop *loop)
{
    const struct site *site = loop->head->site;
    const struct stack *stack = site->stack;
    /* The line in the loop itself, and not one that this calls. */
    while (stack && loop->body && stack->depth > loop->body->depth + 1)
        stack = stack->parent;
    const struct frame *line = own_code_usual(choice->own_code, stack);
    return (struct step_anchor){line, site->name, loop->series.count};
}

/* With no stack, only a library's kernels show that a loop is a model's layers. */
static bool looks_like_layers(const struct loop *loop)
{
    uint64_t least = loop->series.count / 2;
    return !loop->head->site->stack && loop->series.count <= MOST_LAYERS &&
           loop->series.operations <= loop->series.count * MOST_LAYER_OPERATIONS &&
           loop->own[BODY_PRODUCTS] >= least && loop->own[BODY_ATTENTIONS] >= least &&
           !exchanges_each_turn(loop);
}

static enum step_doubt doubt_of(const struct choice *choice, const struct loop *loop)
{
    if (loop->layers)
        return loop->series.doubt;
    if (!loop->head->site->stack)
        return DOUBT_NO_STACKS;
    if (is_in_model(loop) && loop->head->site->in_layer && !holds_layers(choice, loop))
        return DOUBT_MAY_BE_LAYERS;
    return choice->loops->has_borrowed ? DOUBT_BORROWED_STACKS : DOUBT_NONE;
}

struct step_series *loops_choose(struct loops *loops, const struct step_meter *meter,
                                 const struct own_code *own_code, bool *is_one_pass)
{
    const uint64_t *all = meter->figures.of;
    struct choice choice = {
        loops, own_code,
        GREATER(steps_weight(all[FIGURE_OPERATIONS] - loops->operations, all[FIGURE_TRANSFERS]), 1),
        (double)(all[FIGURE_BUSY] - loops->busy_ns)};
    double most = 0;
    VECTOR_EACH (loop, &loops->all)
        if ((*loop)->series.count >= LEAST_TURNS && may_be_steps(&choice, *loop))
            most = GREATER(most, share_of(&choice, *loop));
    struct loop *loop = innermost(&choice, GREATER(most * LEAST_RELATIVE_SHARE, LEAST_SHARE), NULL);
    const struct loop *rival = NULL;
    if (!loop)
        return NULL;
    struct loop *outer;
    while ((outer = innermost(&choice, share_of(&choice, loop) / 2, loop))) {
        enum standing standing = standing_of(&choice, loop, outer);
        if (standing == MAY_BE_PART || (standing == MAY_BE_STEP && !rival))
            rival = standing == MAY_BE_PART ? loop : outer;
        if (standing <= MAY_BE_STEP)
            break;
        loop = outer;
    }
    if (!outer && looks_like_layers(loop) && !rival) {
        *is_one_pass = true;
        return NULL;
    }
    loop->series.anchor = anchor_of(&choice, loop);
    if (rival)
        loop->series.rival = anchor_of(&choice, rival);
    loop->series.doubt = rival && !loop->layers ? DOUBT_NESTED_LOOPS : doubt_of(&choice, loop);
    return &loop->series;
}
