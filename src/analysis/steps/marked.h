/* Steps that a process marks itself: by scopes, an optimiser's scopes, or frames. */
#ifndef GPUTAPE_ANALYSIS_STEPS_MARKED_H
#define GPUTAPE_ANALYSIS_STEPS_MARKED_H

#include "analysis/steps/series.h"
#include "base/map.h"

/* Scopes that may be steps: the outermost few of the user's, and the outermost module. */
enum { USER_LEVELS = 3, MODULE_LEVEL = USER_LEVELS, SCOPE_LEVELS };

struct scope_series {
    struct step_series series;
    int64_t begin_ns;         /* of the latest scope */
    struct step_figures left; /* when the work last left it */
    bool is_named_step;
    uint64_t inside; /* operations within its scopes */
};

/* Steps that end at a moment on the host: the work launched after it is the next step's. */
struct ending_series {
    struct step_series series;
    VECTOR(int64_t) endings_ns; /* those that the device has not yet reached */
};

/* Zero it, and give the two series their kinds. */
struct marked {
    const char *wanted;    /* only scopes of this name, or NULL */
    bool only_named_steps; /* other scopes cannot be chosen for now */
    uint64_t scope_id, counted_inside;
    struct scope_series *inside[SCOPE_LEVELS];
    uint64_t inside_ids[SCOPE_LEVELS];
    VECTOR(struct scope_series *) scopes;
    struct map scopes_by_key;
    struct ending_series optimiser, frames;
    const struct name *frames_name, *optimiser_name; /* each the first that was seen */
    struct arena arena;
};

void marked_follow_scopes(struct marked *marked, const struct step_meter *meter,
                          const struct scope *scope);
void marked_follow_endings(struct marked *marked, const struct step_meter *meter,
                           const struct scope *scope, int64_t launch_ns);

static inline bool ending_has_come(const struct ending_series *steps, int64_t launch_ns)
{
    return steps->endings_ns.count && steps->endings_ns.items[0] <= launch_ns;
}

/* For each launch, after its gap is known and before it is metered. */
static inline void marked_add(struct marked *marked, const struct step_meter *meter,
                              const struct scope *scope, int64_t launch_ns)
{
    if ((scope ? scope->id + 1 : 0) != marked->scope_id)
        marked_follow_scopes(marked, meter, scope);
    if (UNLIKELY(ending_has_come(&marked->optimiser, launch_ns) ||
                 ending_has_come(&marked->frames, launch_ns)))
        marked_follow_endings(marked, meter, scope, launch_ns);
}

void marked_add_update(struct marked *marked, const struct scope *scope);
void marked_add_present(struct marked *marked, const struct name *name, int64_t time_ns);

/* Brings each scope's `inside` up to date. */
void marked_count_inside(struct marked *marked, const struct step_meter *meter);
void marked_finish(struct marked *marked, const struct step_meter *meter);
void marked_free(struct marked *marked);

#endif
