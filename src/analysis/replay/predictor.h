/* Says what steps would take without tracing, and with changes, by replaying a draw of them.
 *
 * A run with no steps is taken as one group of one step. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_PREDICTOR_H
#define GPUTAPE_ANALYSIS_REPLAY_PREDICTOR_H

#include "analysis/replay/critical_path.h"
#include "analysis/replay/draw.h"
#include "analysis/replay/scenario.h"
#include "analysis/steps/steps.h"

struct estimate {
    size_t steps; /* that were replayed; with none, nothing else is known */
    int64_t ns, error_ns;
    int64_t power_ns; /* the part of that for kernels that may slow down, once they get less rest */
    int64_t drift_ns; /* between the quartiles of the host's part of a step */
    double total_ns;  /* of all the group's steps */
    const struct change *limits; /* if the work that it moved aside sets the pace */
};

struct predicted_group {
    int64_t median_ns, total_ns; /* as recorded */
    uint64_t count;
    double drawn_ns;
    struct estimate untraced;
};

struct predictor {
    const struct analysis *analysis;
    const struct own_code *own_code;
    const struct places *places;
    struct steps *steps;
    struct draw draw;
    /* Once finished: */
    bool has_steps;
    bool is_piecewise; /* each replay is one piece of the run, since none holds a whole step */
    VECTOR(struct predicted_group) groups; /* as the steps' rows */
    size_t usual;                          /* the one with the most steps that were replayed */
    VECTOR(struct replay) replays;
    struct host_sites sites;
    uint64_t unknowns[UNKNOWN_COUNT];
    bool has_unmeasured_costs;
};

/* Its state is a struct predictor. */
extern const struct fold predictor_fold;
/* The same with all hosts' ranks read side by side, so that they meet in one graph; unless they are
 * very many, and no change is about them. Its state is a pointer to the predictor. */
extern const struct fold job_predictor_fold;

enum prediction_wish {
    WISH_BOUNDS = 1 << 0,
    WISH_USUAL_PATH = 1 << 1, /* the critical path of the usual group's steps, */
    WISH_WHOLE_PATH = 1 << 2, /* or of all */
    WISH_AS_TRACED = 1 << 3,  /* leave tracing's cost in */
};

struct prediction {
    VECTOR(struct estimate) groups;
    double total_ns; /* of the groups that were replayed */
    uint32_t took_effect;
    struct critical_path path;
};

struct prediction predict(const struct predictor *predictor, const struct changes *changes,
                          unsigned wishes);
void prediction_free(struct prediction *prediction);

/* NULL if none of the group's steps was replayed. */
const struct estimate *untraced_estimate(const struct predictor *predictor, size_t group);

/* Says what the tape lacks, and so what has widened the bounds. */
void predictor_add_notes(const struct predictor *predictor, struct table *table);

#endif
