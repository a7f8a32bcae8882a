#include "timeline/job/alignment.h"

#include "base/hash.h"
#include "base/macros.h"
#include "timeline/job/clock_fit.h"
#include "timeline/job/survey.h"

#include <math.h>

/* A fit takes time with the square of its meetings. */
enum { MAX_MEETINGS = 512 };

/* Of one host's ranks in one collective: the last entry and the first exit say the most. */
struct visit {
    uint64_t collective;
    double entry_ns, exit_ns; /* since the first input's origin, by the host's wall clock */
};

struct host {
    VECTOR(struct visit) visits; /* in order of `collective` */
    double first_ns, last_ns;
    bool surveyed, placed;
    struct clock_fit fit; /* to the first host */
    uint32_t collectives;
    /* While it is not placed: the placed host that it shares most collectives with. */
    const struct host *partner;
    size_t shared;
};

static int compare_visits(const void *a, const void *b)
{
    return COMPARE(((const struct visit *)a)->collective, ((const struct visit *)b)->collective);
}

static void add_survey(struct host *host, struct survey *survey, double origin_ns)
{
    host->first_ns = fmin(host->first_ns, origin_ns + (double)survey->first_ns);
    host->last_ns = fmax(host->last_ns, origin_ns + (double)survey->last_ns);
    VECTOR_EACH (seen, &survey->sightings)
        VECTOR_PUSH(&host->visits, (struct visit){hash_mix(seen->series, seen->ordinal),
                                                  origin_ns + (double)seen->entry_ns,
                                                  origin_ns + (double)seen->exit_ns});
    VECTOR_FREE(&survey->sightings);
}

static void merge_visits(struct host *host)
{
    size_t kept = 0;
    VECTOR_SORT(&host->visits, compare_visits);
    VECTOR_EACH (visit, &host->visits) {
        struct visit *last = kept ? &host->visits.items[kept - 1] : NULL;
        if (last && last->collective == visit->collective) {
            last->entry_ns = fmax(last->entry_ns, visit->entry_ns);
            last->exit_ns = fmin(last->exit_ns, visit->exit_ns);
        } else {
            host->visits.items[kept++] = *visit;
        }
    }
    host->visits.count = kept;
}

/* Returns how many there are, up to the limit. Hashes put them in no order of time, so the first
 * are a fair sample. */
static size_t find_meetings(const struct host *own, const struct host *other,
                            struct meeting meetings[MAX_MEETINGS])
{
    size_t count = 0;
    for (size_t i = 0, j = 0;
         i < own->visits.count && j < other->visits.count && count < MAX_MEETINGS;) {
        const struct visit *mine = &own->visits.items[i], *theirs = &other->visits.items[j];
        if (mine->collective == theirs->collective)
            meetings[count++] =
                (struct meeting){mine->entry_ns, mine->exit_ns, theirs->entry_ns, theirs->exit_ns};
        i += mine->collective <= theirs->collective;
        j += theirs->collective <= mine->collective;
    }
    return count;
}

static void place(struct host *host, struct meeting *scratch)
{
    const struct clock_fit *onward = &host->partner->fit;
    host->collectives = find_meetings(host, host->partner, scratch);
    struct clock_fit fit = clock_fit(scratch, host->collectives, host->first_ns, host->last_ns);
    host->fit = (struct clock_fit){
        .offset_ns = onward->offset_ns + fit.offset_ns * (1 + onward->drift),
        .drift = onward->drift + fit.drift * (1 + onward->drift),
        .error_ns = onward->error_ns + fit.error_ns,
    };
}

/* Errors add up along a chain, so a host keeps an earlier partner unless a later is far better.
 * Returns whether every host was reached. */
static bool place_all(struct host *hosts, size_t count)
{
    enum { FAR_BETTER = 8 };
    struct meeting *scratch = memory_zeroed(MAX_MEETINGS, sizeof *scratch);
    size_t placed = 0;
    for (struct host *host = hosts; host < hosts + count; host++) {
        host->placed = false;
        host->shared = 0;
    }
    for (struct host *newest = hosts, *next; newest; newest = next, placed++) {
        if (newest->partner)
            place(newest, scratch);
        newest->placed = true;
        next = NULL;
        for (struct host *host = hosts; host < hosts + count; host++) {
            if (host->placed)
                continue;
            bool may_improve = host->shared * FAR_BETTER < MAX_MEETINGS;
            size_t shared = may_improve ? find_meetings(host, newest, scratch) : 0;
            if (shared > host->shared * FAR_BETTER) {
                host->partner = newest;
                host->shared = shared;
            }
            if (host->shared > (next ? next->shared : 0))
                next = host;
        }
    }
    free(scratch);
    return placed == count;
}

static int64_t whole_ns(double time_ns)
{
    const double limit = 0x1p60;
    return llround(fmin(fmax(time_ns, -limit), limit));
}

static double origin_of(const struct input *inputs, size_t position)
{
    __extension__ __int128 origin = inputs[position].source->origin_unix_ns;
    return (double)(origin - inputs[0].source->origin_unix_ns);
}

struct alignment {
    const struct input *inputs;
    const struct input_clock *clocks;
    size_t count;
    bool *surveyed;
    struct host *hosts;
    size_t host_count;
    struct workers *workers;
};

/* Surveys inputs that have not been yet, on hosts in a range. */
static void survey_hosts(struct alignment *job, size_t first_host, size_t end_host, bool one_each)
{
    struct survey *surveys = memory_zeroed(job->count, sizeof *surveys);
    size_t *positions = memory_zeroed(job->count, sizeof *positions), count = 0;
    for (size_t i = 0; i < job->count; i++) {
        uint32_t number = job->clocks[i].host;
        struct host *host = &job->hosts[number];
        if (job->surveyed[i] || number < first_host || number >= end_host ||
            (one_each && host->surveyed))
            continue;
        job->surveyed[i] = host->surveyed = true;
        positions[count] = i;
        surveys[count++].input = &job->inputs[i];
    }
    surveys_run(surveys, count, job->workers);
    for (size_t i = 0; i < count; i++)
        add_survey(&job->hosts[job->clocks[positions[i]].host], &surveys[i],
                   origin_of(job->inputs, positions[i]));
    for (size_t i = first_host; i < end_host; i++)
        merge_visits(&job->hosts[i]);
    free(positions);
    free(surveys);
}

/* Reads no more than it must: one rank of each host usually links them all. */
static void survey_and_place(struct alignment *job)
{
    struct host *first = job->hosts;
    survey_hosts(job, 0, 1, true);
    if (!first->visits.count)
        survey_hosts(job, 0, 1, false);
    if (!first->visits.count)
        return;
    survey_hosts(job, 1, job->host_count, true);
    if (place_all(job->hosts, job->host_count))
        return;
    survey_hosts(job, 0, job->host_count, false);
    place_all(job->hosts, job->host_count);
}

void align_hosts(const struct input *inputs, struct input_clock *clocks, size_t count,
                 size_t host_count, struct workers *workers)
{
    struct host *hosts = memory_zeroed(host_count, sizeof *hosts);
    bool *surveyed = memory_zeroed(count, sizeof *surveyed);
    for (size_t i = 0; i < host_count; i++)
        hosts[i] = (struct host){.first_ns = INFINITY, .last_ns = -INFINITY};
    survey_and_place(
        &(struct alignment){inputs, clocks, count, surveyed, hosts, host_count, workers});

    for (size_t i = 0; i < count; i++) {
        const struct host *host = &hosts[clocks[i].host];
        if (!host->placed)
            continue;
        clocks[i].offset_ns =
            whole_ns(host->fit.offset_ns + host->fit.drift * origin_of(inputs, i));
        clocks[i].drift = host->fit.drift;
        clocks[i].error_ns = whole_ns(ceil(host->fit.error_ns));
        clocks[i].collectives = host->collectives;
    }
    for (size_t i = 0; i < host_count; i++)
        VECTOR_FREE(&hosts[i].visits);
    free(hosts);
    free(surveyed);
}
