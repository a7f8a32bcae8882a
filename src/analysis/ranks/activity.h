/* What a rank did between two collectives, and how that differs from what a punctual rank did. */
#ifndef GPUTAPE_ANALYSIS_RANKS_ACTIVITY_H
#define GPUTAPE_ANALYSIS_RANKS_ACTIVITY_H

#include "analysis/host_states.h"
#include "analysis/majority.h"
#include "analysis/places.h"
#include "base/map.h"
#include "base/vector.h"
#include "timeline/model.h"

/* In the order in which they are taken to explain a delay: a host that waits for a slow kernel is
 * also blocked on some line, in some scope. */
enum activity_kind {
    ACTIVITY_GPU,           /* `name` is the kernel's */
    ACTIVITY_COMMUNICATION, /* `name` is the call's */
    ACTIVITY_LINE,          /* `frame` and `phase`, from samples */
    ACTIVITY_SCOPE,         /* `name` */
    ACTIVITY_HOST,          /* samples with no stack */
    ACTIVITY_KIND_COUNT
};

struct activity {
    enum activity_kind kind;
    const struct name *name;
    const struct frame *frame; /* the usual line */
    enum phase phase;
    struct majority place;     /* of all its samples, */
    struct host_states states; /* as are these */
    int64_t total_ns;          /* since its rank's first collective */
    int64_t delay_ns, delays;  /* that it explains */
    int64_t recent_ns;         /* since the last collective */
};

/* One rank's. With only the arena set, it is empty. */
struct activities {
    struct arena *arena;
    struct map by_key;
    VECTOR(struct activity *) recent;
    int64_t recent_gpu_ns;
};

struct activity *activities_find(struct activities *activities, enum activity_kind kind,
                                 const struct name *name, const struct place *place);
void activities_spend(struct activities *activities, struct activity *activity, int64_t time_ns);
void activities_free(struct activities *activities);

enum { LEADERS_A_KIND = 2 };

/* The longest activities of each kind. */
struct stretch {
    int64_t gpu_ns;
    struct leader {
        struct activity *activity;
        int64_t time_ns;
    } leaders[ACTIVITY_KIND_COUNT][LEADERS_A_KIND];
};

/* Sums up the time since the last call. */
void activities_end_stretch(struct activities *activities, struct stretch *stretch);

/* The activity that best accounts for a rank being late by so much, or NULL. */
struct activity *stretch_explain(const struct stretch *late, const struct stretch *punctual,
                                 int64_t lateness_ns);

#endif
