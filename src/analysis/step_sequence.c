#include "analysis/step_sequence.h"

enum { MOST_HELD = 1 << 16, MOST_SOURCES = 256, LEAST_PERIODS = 3, LEAST_PATIENCE = 4096 };

/* With nothing new for this long, a whole step has probably been seen. */
#define LEAST_HURRIED_NS (3 * SECOND_NS)

struct step_source *step_sources_find(struct step_sources *sources, enum step_kind kind,
                                      uint64_t key)
{
    struct step_source *source = map_get(&sources->by_key, key << 4 | kind);
    if (!source && (sources->all.count < MOST_SOURCES || kind != STEPS_BY_SCOPE)) {
        source = NEW(struct step_source);
        source->kind = kind;
        map_put(&sources->by_key, key << 4 | kind, source);
        VECTOR_PUSH(&sources->all, source);
    }
    return source;
}

struct recurrence {
    uint32_t count, even; /* `even` counts distances that are much like the one before */
    uint32_t first, last, period;
};

static void recur(struct recurrence *site, uint32_t position)
{
    uint32_t distance = position - site->last;
    if (!site->count++)
        site->first = position;
    else
        site->even += distance * 4 >= site->period * 3 && distance * 3 <= site->period * 4;
    site->period = site->count > 1 ? distance : 0;
    site->last = position;
}

static bool could_mark_steps(const struct recurrence *site, size_t operations)
{
    return site->count >= LEAST_PERIODS && site->even * 5 >= (site->count - 2) * 3 &&
           (size_t)(site->last - site->first + site->period) * 2 >= operations;
}

/* What recurs most rarely spans a whole step, and the first such launch begins it. */
static void choose_anchor(struct step_sequence *sequence, struct step_sources *sources)
{
    struct map sites = {0};
    struct arena arena = {0};
    const struct step_operation *held = sequence->held.items;
    for (uint32_t i = 0; i < sequence->held.count; i++) {
        struct recurrence *site = map_get(&sites, held[i].site);
        if (!site)
            map_put(&sites, held[i].site, site = ARENA_NEW(&arena, struct recurrence));
        if (held[i].new_launch && !held[i].is_autotuning)
            recur(site, i);
    }
    const struct recurrence *best = NULL;
    for (uint32_t i = 0; i < sequence->held.count; i++) {
        const struct recurrence *site = map_get(&sites, held[i].site);
        if (site->first == i && could_mark_steps(site, sequence->held.count) &&
            (!best || site->period * 3 > best->period * 4))
            best = site;
    }
    if (best) {
        sequence->anchor = held[best->first].site;
        sequence->patience = GREATER(8 * best->period, LEAST_PATIENCE) + best->first;
        sequence->since_anchor = 0;
        sequence->cursor.source = step_sources_find(sources, STEPS_BY_SEQUENCE, sequence->anchor);
        sequence->cursor.source->anchor = held[best->first].work;
    }
    map_free(&sites);
    arena_free(&arena);
}

/* Whether it found the period, and has followed all that it held. */
static bool release_held(struct step_sequence *sequence, struct step_sources *sources)
{
    choose_anchor(sequence, sources);
    if (!sequence->patience)
        return false;
    for (size_t i = 0; i < sequence->held.count && sequence->patience; i++) {
        step_sequence_add(sequence, sources, &sequence->replay, &sequence->held.items[i]);
        step_meter_add(&sequence->replay, &sequence->held.items[i]);
    }
    sequence->held.count = 0;
    return true;
}

void step_sequence_hold(struct step_sequence *sequence, struct step_sources *sources,
                        const struct step_meter *meter, struct step_operation operation)
{
    if (!sequence->held.count)
        sequence->replay = *meter;
    VECTOR_PUSH(&sequence->held, operation);
    if (sequence->held.count == MOST_HELD && !release_held(sequence, sources))
        sequence->held.count = 0;
}

void step_sequence_hurry(struct step_sequence *sequence, struct step_sources *sources)
{
    const struct step_operation *held = sequence->held.items;
    size_t count = sequence->held.count, steady = count;
    while (steady && !held[steady - 1].is_new)
        steady--;
    if (steady < count && held[count - 1].start_ns - held[steady].start_ns >= LEAST_HURRIED_NS)
        release_held(sequence, sources);
}

void step_sequence_finish(struct step_sequence *sequence, struct step_sources *sources,
                          const struct step_meter *meter)
{
    if (!sequence->patience)
        release_held(sequence, sources);
    step_cursor_finish(&sequence->cursor, meter);
    VECTOR_FREE(&sequence->held);
}
