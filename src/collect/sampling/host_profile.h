/* Decides whose samples go into tapes: those of recorded processes, and of GPU processes' workers.
 *
 * All descendants are sampled from their start, since one cannot know which will use a GPU. What is
 * seen of the others is held, and is written late if they turn out to belong, or else dropped. */
#ifndef GPUTAPE_COLLECT_SAMPLING_HOST_PROFILE_H
#define GPUTAPE_COLLECT_SAMPLING_HOST_PROFILE_H

#include "collect/traced_process.h"

struct host_profile;

/* With `own_children`, the collector is the programs' parent. */
struct host_profile *host_profile_open(struct splitter *splitter, struct host_clock *clock,
                                       bool own_children);

/* Samples as the recordings now want. */
void host_profile_steer(struct host_profile *profile, const struct list *recordings);

/* Writes what has been seen. Given the time up to which all else has been written, it returns that
 * up to which samples have too. */
int64_t host_profile_drain(struct host_profile *profile, const struct list *traced_processes,
                           int64_t drained_ns);

/* Writes the rests that are still going on, as a tape is about to pause or end. */
void host_profile_flush(struct host_profile *profile);

/* Before the process is closed, and after it was last drained. */
void host_profile_end_process(struct host_profile *profile, struct traced_process *traced);

void host_profile_mark(struct host_profile *profile);

/* Samples no more, and ends the workers. */
void host_profile_stop(struct host_profile *profile);
void host_profile_close(struct host_profile *profile);

#endif
