#include "timeline/job/parts.h"

#include "base/macros.h"
#include "base/map.h"

/* Workers that know only their local rank share it with those of other hosts. */
static bool hosts_share_a_rank(const struct job *job)
{
    struct map by_rank = {0};
    bool shared = false;
    VECTOR_EACH (input, &job->inputs.list) {
        struct input_label *label = &input->label;
        const struct input_label *other = map_get(&by_rank, (uint64_t)label->lowest_rank);
        shared |= other && other->host != label->host;
        if (label->lowest_rank >= 0)
            map_put(&by_rank, (uint64_t)label->lowest_rank, label);
    }
    map_free(&by_rank);
    return shared;
}

/* Sampled recordings are scaled up by the windows of all of them, which takes one order of time.
 * A foreign trace would have to be parsed once more to be introduced. */
static bool can_be_divided(const struct job *job)
{
    VECTOR_EACH (input, &job->inputs.list) {
        const struct input_label *label = &input->label;
        if ((!label->host && !label->is_empty) || label->has_other_hosts || label->sampled ||
            label->imported)
            return false;
    }
    return !hosts_share_a_rank(job);
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct job_parts job_parts_of(const struct job *job, bool may_divide)
{
    struct job_parts parts = {0};
    VECTOR(uint64_t) keys = {0};
    bool divides = may_divide && can_be_divided(job);
    for (size_t i = 0; i < job->inputs.list.count; i++)
        VECTOR_PUSH(&keys, (uint64_t)(divides ? job->clocks[i].host : 0) << 32 | i);
    VECTOR_SORT(&keys, compare_numbers);
    for (size_t i = 0; i < keys.count; i++) {
        VECTOR_PUSH(&parts.inputs, (uint32_t)keys.items[i]);
        if (i + 1 == keys.count || keys.items[i + 1] >> 32 != keys.items[i] >> 32)
            VECTOR_PUSH(&parts.ends, i + 1);
    }
    VECTOR_FREE(&keys);
    return parts;
}

void job_parts_free(struct job_parts *parts)
{
    VECTOR_FREE(&parts->inputs);
    VECTOR_FREE(&parts->ends);
}
