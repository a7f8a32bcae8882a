/* What a stack or a scope means, by the exact modules and functions in frameworks.def. The names of
 * a user's own functions say nothing. */
#ifndef GPUTAPE_ANALYSIS_FRAMEWORKS_H
#define GPUTAPE_ANALYSIS_FRAMEWORKS_H

#include "analysis/analysis.h"

enum phase {
    PHASE_OTHER,   /* nothing that we know */
    PHASE_STARTUP, /* starting a driver, making or loading a model */
    PHASE_IMPORT,
    PHASE_COMPILATION, /* with autotuning */
    PHASE_DATA,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_EVALUATION,
    PHASE_CHECKPOINT,
    PHASE_GENERATION, /* of tokens, where the stack does not say which of the next two */
    PHASE_PREFILL,
    PHASE_DECODE,
    PHASE_LOGGING,
    PHASE_COMMUNICATION,
    PHASE_NO_REQUESTS, /* a server's own wait; heed it only for a thread that is not running */
    /* No stack means these. */
    PHASE_SHUTDOWN,
    PHASE_NOT_RECORDED,
    PHASE_COUNT
};

#define PHASE_BIT(phase) (1u << (phase))

/* What else a function tells. */
enum role {
    ROLE_NONE,
    ROLE_UPDATE,   /* an optimiser's step */
    ROLE_SERVER,   /* it waits for the next request, if it calls nothing but the next two */
    ROLE_WAIT,     /* it only waits, for whatever its caller wants */
    ROLE_EVENTS,   /* likewise, for events: a server does that, but so may a client */
    ROLE_CHILD,    /* it waits for another process of the program's */
    ROLE_ASKS,     /* it waits for what its caller asked for, such as a future or a download */
    ROLE_INBOX,    /* it waits for work to be handed to its thread */
    ROLE_ENGINE,   /* as the innermost frame, it waits while other threads do its work */
    ROLE_TRAINER,  /* it runs a whole training, and evaluates only by functions that we know */
    ROLE_MODEL,    /* it calls a model, or one of its layers */
    ROLE_COMPILED, /* it calls compiled code, which may be a model */
    ROLE_REQUEST,  /* it generates the tokens of one request, */
    ROLE_TOKENS,   /* in this loop, which calls the model once for each */
    ROLE_BATCH,    /* a server or a library calls it once for each token of a batch */
    /* A data loader: */
    ROLE_FETCHES, /* reads and collates a batch */
    ROLE_AWAITS_WORKERS,
    ROLE_STARTS_WORKERS, /* or stops them */
};

#define ROLE_BIT(role) (1u << (role))

struct meaning {
    /* The frame that gave `phase`: the framework's entry, whose parent is the line that called. */
    const struct stack *entry;
    uint32_t phases;    /* the PHASE_BITs of all its frames, such as data inside an evaluation */
    uint32_t roles;     /* the ROLE_BITs of all its frames */
    uint8_t role;       /* enum role, of the innermost frame */
    uint8_t phase;      /* enum phase: the one that its time counts for */
    bool updates;       /* it is in an optimiser's step, and not in a closure that this calls */
    bool awaits_events; /* see ROLE_EVENTS. That may label time, and never removes any. */
};

/* Only looked up while folds run: it learns of new stacks between batches. */
struct frameworks {
    VECTOR(struct meaning) by_stack;
};

extern const struct fold frameworks_fold;

/* `stack` may be NULL. */
static inline const struct meaning *meaning_of(const struct frameworks *frameworks,
                                               const struct stack *stack)
{
    return &frameworks->by_stack.items[stack ? stack->index : 0];
}

static inline enum phase phase_of_stack(const struct frameworks *frameworks,
                                        const struct stack *stack)
{
    return meaning_of(frameworks, stack)->phase;
}

/* For the scopes that frameworks open themselves. It compares texts, so keep the answer. */
enum phase phase_of_scope_name(const char *name);
bool scope_name_is_step(const char *name);
/* Whether it is a call of compiled code whose kernels mix the phases that they were traced from. */
bool scope_name_is_fused(const char *name);

enum kernel_sort {
    KERNEL_UNKNOWN,
    KERNEL_PRODUCT, /* of matrices, or a convolution */
    KERNEL_PRODUCT_OF_PROMPT,
    KERNEL_PRODUCT_OF_TOKEN,
    KERNEL_ATTENTION,
};

/* For the kernels of libraries, which tell a model's layers where no stack does. Likewise slow. */
enum kernel_sort kernel_sort_of(const char *name);

/* Of a frame by itself, for those who have no timeline. */
enum role role_of_function(const char *path, const char *function, enum language language);

/* The phase of time spent in `inner`, which `outer` called. */
enum phase phase_within(enum phase outer, enum phase inner);

const char *phase_name(enum phase phase);   /* as in JSON */
const char *phase_phrase(enum phase phase); /* for people */

#endif
