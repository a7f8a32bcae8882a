#include "analysis/helpers.h"

#include "format/host_sample.h"

static void weigh_helper(struct helpers *helpers, const struct sample_clue *clue)
{
    const struct host_states *states = &clue->states;
    uint32_t traits = clue->place->traits;
    bool only_waits =
        traits & PLACE_WAITS || (host_states_are_blocked(states) &&
                                 clue->blocked_in & (SAMPLE_AWAITS_INPUT | SAMPLE_AWAITS_LOCK));
    bool fetches = traits & (PLACE_LOADS_DATA | PLACE_ASKS);
    if ((only_waits && !(traits & (PLACE_FETCHES | PLACE_ASKS))) ||
        !(helpers->counts_native || traits & PLACE_PYTHON))
        return;
    int64_t ns =
        states->sampled_ns - (fetches ? 0 : host_states_blocked_ns(states) - states->file_ns);
    helpers->working_ns += ns;
    if (states->sampled_ns + 4 * ns > helpers->weight && clue->place->index) {
        helpers->weight = states->sampled_ns + 4 * ns;
        helpers->busiest = clue->place->like;
    }
}

struct helpers helpers_find(const struct host_watch *watch, const struct watched_device *device,
                            const struct thread *launcher, bool counts_native)
{
    const struct sample_clue *rest = &device->latest_rest;
    uint32_t own = launcher->process->index;
    struct helpers helpers = {.counts_native = counts_native};
    VECTOR_EACH (other, &device->threads) {
        uint32_t process = other->thread->process->index;
        if (other->thread != launcher &&
            (process == own ||
             (process < watch->processes.count && watch->processes.items[process].owner == own)))
            EACH_CLUE (clue, other)
                weigh_helper(&helpers, clue);
    }
    int64_t from_ns = device->busy_until_ns;
    if (!helpers.weight && rest->place && rest->last_ns >= from_ns - SAMPLE_LONGEST_REST_NS)
        weigh_helper(&helpers, rest);
    return helpers;
}
