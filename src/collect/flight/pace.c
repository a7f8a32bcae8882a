#include "collect/flight/pace.h"

#include "base/macros.h"
#include "collect/flight/wording.h"
#include "print/units.h"
#include "timeline/step_rule.h"

#include <string.h>

enum { RECENT = 64, WARM_UP = 24, MAX_SERIES = 4096 };

struct series {
    uint64_t count;
    int64_t last_ns; /* for one of intervals */
    uint32_t owner;  /* a definition without which it cannot go on, or 0 */
    int64_t recent_ns[RECENT];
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

static int by_length(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void weigh(struct pace *pace, struct series *series, int64_t length_ns, const char *what,
                  uint32_t name, struct buffer *alarm)
{
    if (series == &ignored)
        return;
    if (length_ns > pace->excess_ns && series->count >= WARM_UP && !alarm->count) {
        int64_t sorted[RECENT];
        size_t count = LESSER(series->count, RECENT);
        qsort(memcpy(sorted, series->recent_ns, sizeof sorted), count, sizeof *sorted, by_length);
        int64_t median_ns = sorted[count / 2];
        if (length_ns - median_ns > pace->excess_ns &&
            (double)length_ns > (double)median_ns * pace->factor) {
            buffer_printf(alarm, "slow: %s '%.200s' took %s, where the median is %s", what,
                          name_text(pace->definitions, name), duration_text(length_ns).text,
                          duration_text(median_ns).text);
        }
    }
    series->recent_ns[series->count++ % RECENT] = length_ns;
}

static void weigh_interval(struct pace *pace, struct series *series, int64_t time_ns,
                           const char *what, uint32_t name, struct buffer *alarm)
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
    if (scope->kind != SCOPE_OPTIMISER)
        weigh(pace, series, scope->end_ns - scope->begin_ns, "the scope", name, alarm);
    else
        weigh_interval(pace, series, scope->end_ns, "the step that ended with", name, alarm);
    pace->has_named_steps |= series->count >= WARM_UP;
}

void pace_take_record(struct pace *pace, uint32_t thread, const struct record *record,
                      struct buffer *alarm)
{
    const struct present_record *present = RECORD_AS(present, record);
    const struct call_begin_record *call = RECORD_AS(call_begin, record);
    if (record->kind == RECORD_gap) {
        pace->resumed_ns = RECORD_AS(gap, record)->time;
    } else if (record->kind == RECORD_present && !pace->step_name) {
        struct series *series =
            series_of(pace, (uint32_t[]){0, present->name}, 2 * sizeof(uint32_t));
        series->owner = present->name;
        weigh_interval(pace, series, present->time, "a frame of", present->name, alarm);
        pace->has_named_steps |= series->count >= WARM_UP;
    } else if (record->kind == RECORD_call_begin && call->kind == CALL_WAIT && !pace->step_name &&
               !pace->has_named_steps) {
        uint32_t place[] = {0, thread, call->name, call->stack};
        struct series *series = series_of(pace, place, sizeof place);
        series->owner = thread;
        weigh_interval(pace, series, call->time, "the step that ended with", call->name, alarm);
    }
}

void pace_forget_ids(struct pace *pace)
{
    struct dictionary all = pace->series;
    pace->series = (struct dictionary){0};
    pace->by_name.count = 0;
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
    VECTOR_FREE(&pace->key);
}
