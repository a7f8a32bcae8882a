/* Reads the NVTX ranges of XLA, which runs JAX, as the scopes and lines that its user wrote.
 *
 * XLA packs facts into a range's name, as in
 *
 *     TSL:XlaModule:#hlo_module=jit_step,program_id=7#
 *     TSL:Thunk:#name=jit(step)/mlp/dot_general,hlo_op=custom-call.1#
 *
 * Those two become the scopes jit(step), mlp and dot_general. The tape keeps them as they came. */
#ifndef GPUTAPE_TIMELINE_XLA_H
#define GPUTAPE_TIMELINE_XLA_H

#include "timeline/catalog.h"
#include "tracker/tracker.h"

/* A zeroed one is ready. */
struct xla {
    struct map levels_by_name;
    struct map stacks; /* by a launch's stack and a text of source locations */
    struct arena arena;
};

static inline bool xla_may_own(const struct name *name)
{
    return name->text[0] == 'T' || name->text[0] == 'X';
}

/* False if the name is not one of XLA's. */
bool xla_read_levels(struct xla *xla, struct catalog *catalog, const struct scope *parent,
                     const struct name *name, struct scope_levels *levels);

/* The attribute in which a range lists the lines that its operation was traced from. */
#define XLA_SOURCES_KEY "Source locations"

/* The launch's stack, which may be NULL, and under it the main path through those lines. */
const struct stack *xla_extend_stack(struct xla *xla, struct catalog *catalog,
                                     const struct stack *stack, const struct name *sources);

void xla_free(struct xla *xla);

#endif
