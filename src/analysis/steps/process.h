/* All the ways in which one process is being cut into steps. */
#ifndef GPUTAPE_ANALYSIS_STEPS_PROCESS_H
#define GPUTAPE_ANALYSIS_STEPS_PROCESS_H

#include "analysis/steps/loops.h"
#include "analysis/steps/marked.h"
#include "analysis/steps/named.h"
#include "analysis/steps/wall_time.h"

/* What the latest launches have had in common. */
struct launch_run {
    const struct thread *thread; /* NULL if there is no run */
    const struct region *region;
    enum phase site_phase, scope_phase;
    bool seeks_loops;
};

struct stepped_process {
    struct timed_process *timed;
    struct sites sites;
    struct launch_run run;
    const struct region *last_region;
    /* The latest launches of many operations, such as graphs. Those of others come in between. */
    struct open_launch {
        uint64_t id;
        enum phase phase;
    } open_launches[2];
    uint64_t unlinked;  /* operations whose launch came before the recording */
    bool is_settled;    /* so that no loop is looked for */
    uint64_t review_at; /* a count of operations */
    uint64_t step_size; /* in operations, as the draw was last told */
    struct course course;
    struct loops loops;
    struct marked marked;
    struct step_meter meter;
    struct named_steps named;
    struct step_series whole; /* one step, of all its work */
};

/* The best way so far, or NULL if nothing makes steps. */
struct step_series *stepped_process_choose(struct stepped_process *process);

/* While the surest ways keep giving steps, the others cannot be chosen, and are rested. */
void stepped_process_review(struct stepped_process *process);

#endif
