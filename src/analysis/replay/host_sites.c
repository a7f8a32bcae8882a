#include "analysis/replay/host_sites.h"

#include "base/hash.h"

enum { MOST_STACKS = 256, FARTHEST_AHEAD = 1024 };

static uint32_t site_of(struct host_sites *sites, const struct kept_call *before,
                        const struct kept_call *after)
{
    struct host_site site = {before ? before->stack : NULL, after->stack,
                             after->stack ? NULL : after->scope};
    int64_t length_ns = before ? GREATER(after->start_ns - before->end_ns, 0) : 0;
    uint64_t stacks = (uint64_t)(site.before ? site.before->index : 0) << 32 |
                      (site.after ? site.after->index : 0);
    uint64_t length = (uint64_t)__builtin_clzll((uint64_t)(length_ns / MILLISECOND_NS) << 1 | 1);
    uint64_t key =
        hash_mix(hash_mix(stacks, length), (uint64_t)after->thread->process->index << 32 |
                                               (site.scope ? site.scope->index : 0));
    uintptr_t number = (uintptr_t)map_get(&sites->by_key, key);
    if (!number) {
        VECTOR_PUSH(&sites->all, site);
        map_put(&sites->by_key, key, (void *)(number = sites->all.count));
    }
    return (uint32_t)number - 1;
}

uint32_t next_call_of_strand(const struct replay *replay, uint32_t strand, int64_t time_ns)
{
    size_t count = replay->stretch->calls.count, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (replay->stretch->calls.items[middle].start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i < count && i < low + FARTHEST_AHEAD; i++)
        if (replay->calls[i].strand == strand)
            return (uint32_t)i;
    return NONE;
}

/* Where one thread hands over to another, each waits for the other in part of the gap. That is no
 * work of theirs. A helper that rests outside Python is taken to be waiting so. */
static bool tells_of_gap(const struct kept_sample *sample, const struct place *place,
                         const struct kept_call *before, const struct kept_call *after)
{
    if (sample->time_ns <= before->end_ns ||
        (sample->thread != before->thread && sample->thread != after->thread))
        return false;
    if (before->thread == after->thread || sample->running_ns * 2 > sample->period_ns)
        return true;
    bool is_older = sample->thread->tid == LESSER(before->thread->tid, after->thread->tid);
    return (is_older || place->traits & PLACE_PYTHON) &&
           !(place->traits & (PLACE_AWAITS_ENGINE | PLACE_AWAITS_JOB));
}

static void add_sample(struct host_site *site, const struct kept_sample *sample)
{
    struct site_stack *seen = NULL;
    VECTOR_EACH (each, &site->seen)
        if (each->stack == sample->stack)
            seen = each;
    if (seen)
        seen->ns += sample->period_ns;
    else if (site->seen.count < MOST_STACKS)
        VECTOR_PUSH(&site->seen, (struct site_stack){sample->stack, sample->period_ns});
    else
        return;
    site->sampled_ns += sample->period_ns;
    site->running_ns += sample->running_ns;
    site->samples += sample->count;
    site->runs++;
}

void host_sites_add(struct host_sites *sites, struct replay *replay, const struct places *places)
{
    const struct kept_call *calls = replay->stretch->calls.items;
    VECTOR(uint32_t) strand_by_thread = {0};
    for (size_t i = 0; i < replay->stretch->calls.count; i++) {
        struct call_facts *facts = &replay->calls[i];
        facts->site =
            site_of(sites, facts->previous == NONE ? NULL : &calls[facts->previous], &calls[i]);
        *VECTOR_AT(&strand_by_thread, calls[i].thread->index) = facts->strand;
    }
    VECTOR_EACH (sample, &replay->stretch->samples) {
        uint32_t strand = *VECTOR_AT(&strand_by_thread, sample->thread->index);
        uint32_t after = next_call_of_strand(replay, strand, sample->time_ns);
        uint32_t before = after == NONE ? NONE : replay->calls[after].previous;
        const struct place *place = place_of_stack(places, sample->stack);
        if (before == NONE || !sample->period_ns ||
            !tells_of_gap(sample, place, &calls[before], &calls[after]))
            continue;
        /* A framework's own thread works for the Python line that its launches are charged to. */
        struct kept_sample seen = *sample;
        if (!(place->traits & PLACE_PYTHON) &&
            place_of_stack(places, calls[after].stack)->traits & PLACE_PYTHON)
            seen.stack = calls[after].stack;
        if (seen.stack)
            add_sample(&sites->all.items[replay->calls[after].site], &seen);
    }
    VECTOR_FREE(&strand_by_thread);
}

void host_sites_free(struct host_sites *sites)
{
    VECTOR_EACH (site, &sites->all)
        VECTOR_FREE(&site->seen);
    VECTOR_FREE(&sites->all);
    map_free(&sites->by_key);
}
