#include "collect/flight/pace.h"

#include "analysis/frameworks.h"
#include "analysis/steps/step_rule.h"
#include "base/ascending.h"
#include "base/macros.h"
#include "collect/flight/wording.h"
#include "print/units.h"

#include <string.h>

enum { RECENT = 64, WARM_UP = 24, MAX_SERIES = 4096 };

struct series {
    uint64_t count;
    int64_t last_ns; /* for one of intervals */
    uint32_t owner;  /* a definition without which it cannot go on, or 0 */
    int64_t recent_ns[RECENT];
    /* Of a function that --step names: */
    bool is_inside, first_is_in_layer;
    struct first_launch first;
};

/* For names that are not followed. */
static struct series ignored;

static struct series *series_of(struct pace *pace, const void *key, size_t size)
{
    struct dictionary_entry *entry = pace->series.count < MAX_SERIES
                                         ? dictionary_enter(&pace->series, key, size)
                                         : dictionary_find(&pace->series, key, size);
    if (entry && !entry->value)
        entry->value = ARENA_NEW(&pace->series.arena, struct series);
    return entry ? entry->value : &ignored;
}

static struct series *series_named(struct pace *pace, uint32_t name)
{
    struct series **series = VECTOR_AT(&pace->by_name, name);
    if (!*series) {
        const char *text = name_text(pace->definitions, name);
        pace->key.count = 0;
        step_name_append_stem(&pace->key, text);
        const char *stem = buffer_text(&pace->key);
        bool wanted = !pace->step_name || step_name_matches(pace->step_name, text);
        *series = wanted ? series_of(pace, stem, pace->key.count) : &ignored;
    }
    return *series;
}

static void weigh(struct pace *pace, struct series *series, int64_t length_ns, const char *what,
                  const char *name, struct buffer *alarm)
{
    if (series == &ignored)
        return;
    if (length_ns > pace->excess_ns && series->count >= WARM_UP && alarm && !alarm->count) {
        int64_t sorted[RECENT];
        size_t count = LESSER(series->count, RECENT);
        qsort(memcpy(sorted, series->recent_ns, sizeof sorted), count, sizeof *sorted,
              int64s_ascending);
        int64_t median_ns = sorted[count / 2];
        if (length_ns - median_ns > pace->excess_ns &&
            (double)length_ns > (double)median_ns * pace->factor) {
            buffer_printf(alarm, "slow: %s '%.200s' took %s, where the median is %s", what, name,
                          duration_text(length_ns).text, duration_text(median_ns).text);
        }
    }
    series->recent_ns[series->count++ % RECENT] = length_ns;
}

static void weigh_interval(struct pace *pace, struct series *series, int64_t time_ns,
                           const char *what, const char *name, struct buffer *alarm)
{
    if (series == &ignored)
        return;
    if (series->last_ns && series->last_ns >= pace->resumed_ns)
        weigh(pace, series, time_ns - series->last_ns, what, name, alarm);
    series->last_ns = time_ns;
}

void pace_take_scope(struct pace *pace, const struct scope *scope, struct buffer *alarm)
{
    uint32_t name = INSTANCE(scope, scope)->name;
    if (scope->left_open ||
        !(pace->step_name || scope->kind == SCOPE_USER || step_ends_with(scope)))
        return;
    struct series *series = series_named(pace, name);
    const char *text = name_text(pace->definitions, name);
    pace->has_scope |= series != &ignored;
    if (scope->kind != SCOPE_OPTIMISER)
        weigh(pace, series, scope->end_ns - scope->begin_ns, "the scope", text, alarm);
    else
        weigh_interval(pace, series, scope->end_ns, "the step that ended with", text, alarm);
    pace->has_named_steps |= series->count >= WARM_UP;
}

enum { ASKED = 1, MATCHES = 2, IN_MODEL = 4, IN_LAYER = 8 };

static uint8_t traits_of_stack(struct pace *pace, uint32_t id)
{
    const struct definitions *definitions = pace->definitions;
    const struct stack_record *stack = definition_of(definitions, RECORD_stack, id);
    if (!stack || *VECTOR_AT(&pace->by_id, id))
        return stack ? pace->by_id.items[id] : 0;
    const struct frame_record *frame = definition_of(definitions, RECORD_frame, stack->frame);
    uint8_t traits = traits_of_stack(pace, stack->parent) | ASKED;
    if (frame) {
        const char *function = name_text(definitions, frame->function);
        const char *file = name_text(definitions, frame->file);
        traits |= step_frame_matches(pace->step_name, function, file, frame->line) ? MATCHES : 0;
        if (role_of_function(file, function, frame->language) == ROLE_MODEL)
            traits |= traits & IN_MODEL ? IN_LAYER : IN_MODEL;
    }
    return pace->by_id.items[id] = traits;
}

static bool is_named_work(struct pace *pace, uint32_t id)
{
    uint8_t *traits = VECTOR_AT(&pace->by_id, id);
    if (!*traits) {
        pace->key.count = 0;
        append_work_name(&pace->key, pace->definitions, id);
        *traits =
            ASKED | (step_kernel_matches(pace->step_name, buffer_text(&pace->key)) ? MATCHES : 0);
    }
    return *traits & MATCHES;
}

enum named_series { ARRIVALS = 1, RECURRENCES, KERNELS };

static struct series *named_series(struct pace *pace, uint32_t thread, enum named_series which)
{
    struct series *series = series_of(pace, (uint32_t[]){0, thread, which}, 3 * sizeof(uint32_t));
    series->owner = thread;
    return series;
}

/* Both ways to tell a function's calls apart are followed, and the one that a report would choose
 * by now may raise the alarm. */
static void weigh_call(struct pace *pace, uint32_t thread, enum named_series which, int64_t time_ns,
                       struct buffer *alarm)
{
    struct series *arrivals = named_series(pace, thread, ARRIVALS);
    struct series *recurrences = named_series(pace, thread, RECURRENCES);
    bool by_recurrence = step_is_by_recurrence(arrivals->count + 1, recurrences->count + 1,
                                               recurrences->first_is_in_layer);
    weigh_interval(pace, which == ARRIVALS ? arrivals : recurrences, time_ns, "the step of",
                   pace->step_name, by_recurrence == (which == RECURRENCES) ? alarm : NULL);
}

static void take_named_call(struct pace *pace, uint32_t thread,
                            const struct call_begin_record *call, struct buffer *alarm)
{
    bool is_inside = traits_of_stack(pace, call->stack) & MATCHES;
    if (!call->stack || !(call->launch || (call->kind == CALL_WAIT && !is_inside)))
        return;
    struct series *arrivals = named_series(pace, thread, ARRIVALS);
    if (is_inside && !arrivals->is_inside)
        weigh_call(pace, thread, ARRIVALS, call->time, alarm);
    arrivals->is_inside = is_inside;
}

static void take_named_operation(struct pace *pace, const struct operation_record *operation,
                                 const struct open_call *launch, struct buffer *alarm)
{
    const struct work_record *work = definition_of(pace->definitions, RECORD_work, operation->work);
    if (!work || !launch)
        return;
    if (is_named_work(pace, operation->work)) {
        pace->has_kernel = true;
        weigh_interval(pace, named_series(pace, launch->thread, KERNELS), launch->begin.time,
                       "the step of", pace->step_name, alarm);
    }
    uint8_t traits = traits_of_stack(pace, launch->begin.stack);
    if (pace->has_kernel || !(traits & MATCHES))
        return;
    struct series *series = named_series(pace, launch->thread, RECURRENCES);
    if (!series->first.is_known)
        series->first_is_in_layer = traits & IN_LAYER;
    if (first_launch_recurs(&series->first, (uint64_t)launch->begin.stack << 32 | work->name) &&
        series->last_ns != launch->begin.time)
        weigh_call(pace, launch->thread, RECURRENCES, launch->begin.time, alarm);
}

void pace_take_record(struct pace *pace, uint32_t thread, const struct record *record,
                      const struct open_call *launch, struct buffer *alarm)
{
    const struct present_record *present = RECORD_AS(present, record);
    const struct call_begin_record *call = RECORD_AS(call_begin, record);
    if (record->kind == RECORD_gap) {
        pace->resumed_ns = RECORD_AS(gap, record)->time;
    } else if (pace->step_name) {
        if (record->kind == RECORD_operation && !pace->has_scope)
            take_named_operation(pace, RECORD_AS(operation, record), launch, alarm);
        else if (record->kind == RECORD_call_begin && !pace->has_scope && !pace->has_kernel)
            take_named_call(pace, thread, call, alarm);
    } else if (record->kind == RECORD_present) {
        struct series *series =
            series_of(pace, (uint32_t[]){0, present->name}, 2 * sizeof(uint32_t));
        series->owner = present->name;
        weigh_interval(pace, series, present->time, "a frame of",
                       name_text(pace->definitions, present->name), alarm);
        pace->has_named_steps |= series->count >= WARM_UP;
    } else if (record->kind == RECORD_call_begin && call->kind == CALL_WAIT &&
               !pace->has_named_steps) {
        uint32_t place[] = {0, thread, call->name, call->stack};
        struct series *series = series_of(pace, place, sizeof place);
        series->owner = thread;
        weigh_interval(pace, series, call->time, "the step that ended with",
                       name_text(pace->definitions, call->name), alarm);
    }
}

void pace_forget_ids(struct pace *pace)
{
    struct dictionary all = pace->series;
    pace->series = (struct dictionary){0};
    pace->by_name.count = pace->by_id.count = 0;
    MAP_EACH (slot, &all.by_hash) {
        for (struct dictionary_entry *entry = slot->value; entry; entry = entry->same_hash) {
            const struct series *series = entry->value;
            bool gone = series->owner && !definitions_get(pace->definitions, series->owner);
            if (!gone && (series->count > 1 || all.count < MAX_SERIES))
                *series_of(pace, entry->key, entry->size) = *series;
        }
    }
    dictionary_free(&all);
}

void pace_free(struct pace *pace)
{
    dictionary_free(&pace->series);
    VECTOR_FREE(&pace->by_name);
    VECTOR_FREE(&pace->by_id);
    VECTOR_FREE(&pace->key);
}
