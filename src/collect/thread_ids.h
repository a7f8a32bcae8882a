/* A process's living threads by their tids. The process and the sampler may each be the first to
 * meet a thread, and both must come to use one definition. A zeroed table is empty. */
#ifndef GPUTAPE_COLLECT_THREAD_IDS_H
#define GPUTAPE_COLLECT_THREAD_IDS_H

#include "writing/splitter.h"

struct thread_ids {
    struct map own;     /* that the process has defined */
    struct map sampled; /* that only the sampler has */
    bool has_new_own;
};

/* For the process's definition of a thread, and for its release of any of the tape's ids. */
uint32_t thread_ids_define(struct thread_ids *ids, struct splitter *splitter,
                           const struct thread_record *thread);
void thread_ids_release(struct thread_ids *ids, struct splitter *splitter, uint32_t id);

/* For the sampler, which marks the ids that it keeps. */
uint32_t thread_ids_find(struct thread_ids *ids, struct splitter *splitter, uint32_t process,
                         uint32_t tid);

static inline bool thread_ids_is_only_sampled(const struct thread_ids *ids, uint32_t tid)
{
    return map_get(&ids->sampled, tid);
}

/* Ends it in the tape, unless the process does that. */
void thread_ids_end_sampled(struct thread_ids *ids, struct splitter *splitter, uint32_t tid,
                            int64_t time_ns);

void thread_ids_free(struct thread_ids *ids);

#endif
