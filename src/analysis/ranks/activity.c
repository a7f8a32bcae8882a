#include "analysis/ranks/activity.h"

#include "analysis/histogram.h"
#include "base/macros.h"

struct activity *activities_find(struct activities *activities, enum activity_kind kind,
                                 const struct name *name, const struct place *place)
{
    const struct frame *frame = place ? place->usual : NULL;
    enum phase phase = place ? place->phase : PHASE_OTHER;
    uint64_t key = (uint64_t)(phase << 8 | kind) << 32 | (name    ? name->index
                                                          : frame ? frame->index
                                                                  : 0);
    struct activity *activity = map_get(&activities->by_key, key);
    if (!activity) {
        activity = ARENA_NEW(activities->arena, struct activity);
        *activity = (struct activity){kind, name, frame, phase};
        map_put(&activities->by_key, key, activity);
    }
    return activity;
}

void activities_spend(struct activities *activities, struct activity *activity, int64_t time_ns)
{
    if (time_ns <= 0)
        return;
    if (!activity->recent_ns)
        VECTOR_PUSH(&activities->recent, activity);
    activity->recent_ns = sum_bounded(activity->recent_ns, time_ns);
    if (activity->kind == ACTIVITY_GPU)
        activities->recent_gpu_ns = sum_bounded(activities->recent_gpu_ns, time_ns);
}

void activities_free(struct activities *activities)
{
    map_free(&activities->by_key);
    VECTOR_FREE(&activities->recent);
}

void activities_end_stretch(struct activities *activities, struct stretch *stretch)
{
    *stretch = (struct stretch){activities->recent_gpu_ns};
    VECTOR_EACH (activity, &activities->recent) {
        struct leader rising = {*activity, (*activity)->recent_ns};
        struct leader *leaders = stretch->leaders[(*activity)->kind];
        for (int place = 0; place < LEADERS_A_KIND; place++) {
            struct leader held = leaders[place];
            if (rising.time_ns > held.time_ns) {
                leaders[place] = rising;
                rising = held;
            }
        }
        (*activity)->recent_ns = 0;
    }
    activities->recent.count = 0;
    activities->recent_gpu_ns = 0;
}

/* At least this much more time went into it than on the other rank. */
static int64_t excess_ns(const struct leader *own, const struct leader *others)
{
    for (int place = 0; place < LEADERS_A_KIND; place++) {
        const struct activity *other = others[place].activity;
        if (other && other->name == own->activity->name && other->frame == own->activity->frame &&
            other->phase == own->activity->phase)
            return own->time_ns - others[place].time_ns;
    }
    return own->time_ns - others[LEADERS_A_KIND - 1].time_ns;
}

static struct leader greatest_excess(const struct leader *own, const struct leader *others)
{
    struct leader best = {0};
    for (int place = 0; place < LEADERS_A_KIND && own[place].activity; place++) {
        int64_t excess = excess_ns(&own[place], others);
        if (!best.activity || excess > best.time_ns)
            best = (struct leader){own[place].activity, excess};
    }
    return best;
}

struct activity *stretch_explain(const struct stretch *late, const struct stretch *punctual,
                                 int64_t lateness_ns)
{
    for (int kind = 0; kind < ACTIVITY_KIND_COUNT; kind++) {
        struct leader best = greatest_excess(late->leaders[kind], punctual->leaders[kind]);
        /* A slow GPU is slow in all its kernels. */
        if (kind == ACTIVITY_GPU)
            best.time_ns = late->gpu_ns - punctual->gpu_ns;
        if (best.activity && best.time_ns >= lateness_ns / 2)
            return best.activity;
    }
    return NULL;
}
