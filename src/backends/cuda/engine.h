/* A way to record CUDA. backend.c chooses one, and calls its hooks one at a time. An engine that
 * has started is polled and flushed from then on, also while the other one records. */
#ifndef GPUTAPE_BACKENDS_CUDA_ENGINE_H
#define GPUTAPE_BACKENDS_CUDA_ENGINE_H

#include <stdbool.h>
#include <stdint.h>

/* Why an engine cannot start, as part of a sentence, and what would help, as a whole one. */
struct refusal {
    char cause[1280];
    const char *remedy;
};

/* Fills one in, and returns false. */
__attribute__((format(printf, 3, 4))) bool refuse(struct refusal *refusal, const char *remedy,
                                                  const char *cause, ...);

/* The hooks but `start` mean what those of struct gtrt_backend do. `stalled` and `rest` may be
 * NULL, and after `rest` the engine must be started again. */
struct engine {
    const char *name;
    /* It begins paused. Unless CUDA is running, the program has made nothing on a GPU yet. */
    bool (*start)(bool cuda_is_running, struct refusal *refusal);
    void (*set_recording)(bool recording);
    void (*poll)(void);
    bool (*flush)(int64_t deadline_ns);
    void (*finish)(int64_t deadline_ns);
    void (*stalled)(void);
    void (*rest)(void);
    /* The tape's queue for a stream of the calling thread's context, or 0. */
    uint32_t (*queue_of)(void *stream);
};

extern const struct engine cupti_engine, light_engine;

/* Whether it could start on this driver. It changes nothing. */
bool light_engine_fits(struct refusal *refusal);

/* Finishes the engines. It is an exit handler, which must be newer than the driver's own. */
void backend_finish(void);

#endif
