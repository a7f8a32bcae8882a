/* The places from which one process launches work, each worked out once.
 *
 * A site is a stack and a kernel's name. Sites lie in a region: one call of a framework that we
 * know, such as that of a model, or else one line. */
#ifndef GPUTAPE_ANALYSIS_STEPS_SITES_H
#define GPUTAPE_ANALYSIS_STEPS_SITES_H

#include "analysis/own_code.h"
#include "analysis/steps/meter.h"
#include "base/map.h"

/* Something that a loop may come back to. All but `site` is for loops.c. */
struct landmark {
    struct loop *loop;   /* that it begins, or else whose every turn passes it; or NULL */
    uint64_t last_visit; /* by the count of all visits */
    bool begins_loop;
    uint8_t visits;          /* since `mark`, while no loop explains them */
    struct loop *tail_of[2]; /* the latest that came back to their start from here */
    struct landmark_mark *mark;
    const struct site *site; /* the first that launched there */
};

enum region_kind { REGION_LINE, REGION_MODEL, REGION_UPDATE, REGION_BATCH, REGION_OTHER_CALL };

struct region {
    enum region_kind kind;
    uint64_t entries;
    struct landmark landmark;
    /* For course.c: */
    struct {
        uint64_t round; /* in which it was last entered, plus one */
        uint32_t count; /* in that round */
        uint32_t usual, streak;
    } passes;
    bool ends_steps_in_a_row, ends_no_step;
};

struct site {
    const struct stack *stack;
    const struct name *name;
    struct site *next;     /* the one that followed it last */
    struct region *region; /* NULL with no stack */
    struct landmark *landmark;
    uint32_t roles;
    uint8_t phase, gap_phase;   /* enum phase; see `usual_phase` in struct gap_end */
    uint8_t sort;               /* enum kernel_sort */
    uint8_t figure;             /* the count that it adds to, or 0 */
    bool calls_model, in_layer; /* of that model */
    bool is_new, in_steps;      /* the second: it has launched outside an evaluation */
};

/* Set the first two, and zero the rest. */
struct sites {
    const struct frameworks *frameworks;
    const struct own_code *own_code;
    struct site *last;
    struct map by_key, by_wait, regions, landmarks;
    struct arena arena;
};

struct site *sites_look_up(struct sites *sites, const struct stack *stack, const struct work *work);
/* Of a call that launches nothing. NULL with no stack. */
const struct region *sites_region_of_wait(struct sites *sites, const struct stack *stack);
void sites_free(struct sites *sites);

static inline struct site *sites_find(struct sites *sites, const struct stack *stack,
                                      const struct work *work)
{
    struct site *site = sites->last ? sites->last->next : NULL;
    if (UNLIKELY(!site || site->stack != stack || site->name != work->name))
        site = sites_look_up(sites, stack, work);
    return sites->last = site;
}

/* The latest regions of one thread, with the time of its last call in each. Operations come in the
 * order in which they ran, and one on another queue may come in the middle of a call's. */
struct trail {
    struct footprint {
        const struct region *region;
        int64_t time_ns;
    } prints[4];
};

bool trail_move(struct trail *trail, const struct region *region, int64_t time_ns);

/* Whether the thread has come to the region anew, from somewhere else. */
static inline bool trail_enters(struct trail *trail, const struct region *region, int64_t time_ns)
{
    if (trail->prints[0].region != region)
        return trail_move(trail, region, time_ns);
    trail->prints[0].time_ns = time_ns;
    return false;
}

/* A wait shows that the thread has left where it was, but is no arrival where it waits: a line may
 * wait before it launches. */
static inline void trail_note_wait(struct trail *trail, const struct region *region,
                                   int64_t time_ns)
{
    static const struct region elsewhere;
    if (trail->prints[0].region != region)
        trail_enters(trail, &elsewhere, time_ns);
}

#endif
