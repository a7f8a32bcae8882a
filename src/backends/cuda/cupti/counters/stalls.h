#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_STALLS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_STALLS_H

/* One of CUPTI's stall reasons in plain words: "" for a warp that issued, and NULL for a reason
 * that counts other reasons' samples again. The result may point into `reason`. */
const char *stall_in_words(const char *reason);

#endif
