/* Which launches are timed, so that timing costs no more than a share of the run.
 *
 * A launch's chance is its kind's usual length over a threshold, which rises as the credit falls.
 * The draw comes from how many of its kind there have been, so equal ranks draw alike. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_BUDGET_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

/* A kind of work: a hash of all that tells it apart, and one that is equal in every process. */
struct work_key {
    uint64_t hash, seed;
};

enum need { NEED_NONE, NEED_SAMPLE, NEED_ALWAYS };

/* Reads the setting, and fills the credit. */
void budget_start(void);
void budget_earn(void);

/* Counts a launch, and says whether to time it. NEED_ALWAYS is for new work, and for long. */
enum need budget_need(struct work_key key, bool may_be_long);
void budget_learn(uint64_t hash, int64_t length_ns);
int64_t budget_usual_ns(uint64_t hash); /* 0 while unknown */

void budget_set_sample_cost(int64_t cost_ns);
void budget_spend_sample(void);
void budget_spend(int64_t cost_ns);

/* Whether a graph's replay of this number may cost `cost_ns` more. Two ranks with unlike figures
 * still agree on the replays that the thriftier one picks. */
bool budget_picks_replay(uint64_t number, int64_t length_ns, int64_t cost_ns, bool is_urgent);

/* Making twins has a part of its own. */
bool budget_allows_building(void);
void budget_spend_building(int64_t cost_ns);

/* And so have stacks, on each thread. */
double budget_stack_share(void);

#endif
