/* Turns the sampler's news of one process into a tape's frames, stacks and samples. */
#ifndef GPUTAPE_COLLECT_SAMPLING_SAMPLE_WRITER_H
#define GPUTAPE_COLLECT_SAMPLING_SAMPLE_WRITER_H

#include "collect/frames/frames.h"
#include "collect/sampling/news.h"
#include "collect/thread_ids.h"

struct sample_clock {
    int64_t offset_ns; /* from the sampler's clock to the tape's */
    int64_t floor_ns;  /* the tape has been told that nothing earlier will come */
};

/* Zeroed but for the first two. */
struct sample_writer {
    struct splitter *splitter;
    const struct sample_clock *clock;

    /* Whose samples they are in the tape, from sample_writer_begin(). */
    uint32_t process, default_thread;
    struct thread_ids *thread_ids;
    const struct frame_resolver *known;

    struct frame_resolver *resolver;
    VECTOR(uint32_t) codes;         /* where each one's native frames begin */
    VECTOR(uint32_t) native_frames; /* innermost first, and then a 0; Python's has none */
    VECTOR(uint32_t) stacks;        /* by node */
    struct map threads;             /* by tid */
};

/* `known` has what the process itself has said of its code, and may be NULL. */
void sample_writer_begin(struct sample_writer *writer, pid_t pid, uint32_t process,
                         uint32_t default_thread, struct thread_ids *thread_ids,
                         const struct frame_resolver *known);

void sample_writer_take(struct sample_writer *writer, const struct news *news);

/* It keeps its stacks, and can begin again. */
void sample_writer_end(struct sample_writer *writer);

void sample_writer_mark(struct sample_writer *writer);
void sample_writer_free(struct sample_writer *writer);

#endif
