#include "timeline/job/survey.h"

#include "base/hash.h"
#include "base/ledger.h"
#include "base/macros.h"
#include "timeline/job/communication.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_SIGHTINGS = 4096, ALWAYS_KEPT = 2, MAX_THREADS = 16 };

/* A series' first collectives are kept whatever the level, so that a rare one still links hosts. */
static bool is_kept(const struct sighting *sighting, unsigned level)
{
    enum { LAST_LEVEL_FOR_ALL_SERIES = 24 };
    uint64_t lot = hash_mix(sighting->series, sighting->ordinal);
    return (sighting->ordinal <= ALWAYS_KEPT && level <= LAST_LEVEL_FOR_ALL_SERIES) ||
           (level < 64 && lot % (UINT64_C(1) << level) == 0);
}

static void thin_out(struct survey *survey, unsigned level)
{
    size_t kept = 0;
    VECTOR_EACH (sighting, &survey->sightings)
        if (is_kept(sighting, level))
            survey->sightings.items[kept++] = *sighting;
    survey->sightings.count = kept;
}

static void survey_one(void *context)
{
    struct survey *survey = context;
    struct error error;
    struct input input = *survey->input;
    struct job alone = {{{&input, 1}}, &(struct input_clock){0}};
    struct timeline *timeline = timeline_open_job(&alone, NULL, &error);
    if (!timeline)
        return;
    struct communication_finder finder = {0};
    struct communication found;
    struct event event;
    unsigned level = 0;
    for (bool first = true; timeline_next(timeline, &event) == TIMELINE_EVENT; first = false) {
        survey->first_ns = first ? event.time_ns : survey->first_ns;
        survey->last_ns = event.time_ns;
        if (!communication_find(&finder, &event, &found) || !found.synchronises)
            continue;
        struct sighting sighting = {found.series, found.ordinal, found.start_ns, found.end_ns};
        if (is_kept(&sighting, level))
            VECTOR_PUSH(&survey->sightings, sighting);
        while (survey->sightings.count > MAX_SIGHTINGS)
            thin_out(survey, ++level);
    }
    communication_finder_free(&finder);
    timeline_close(timeline);
}

struct work_list {
    struct survey *surveys;
    size_t count;
    struct ledger *ledger;
    _Atomic size_t next;
};

static void *work(void *context)
{
    struct work_list *list = context;
    for (size_t i; (i = list->next++) < list->count;)
        ledger_run(list->ledger, survey_one, &list->surveys[i]);
    return NULL;
}

void surveys_run(struct survey *surveys, size_t count)
{
    struct work_list list = {surveys, count, ledger_current()};
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    pthread_t helpers[MAX_THREADS];
    size_t started = 0, wanted = LESSER(LESSER(cores, count), MAX_THREADS);
    while (started + 1 < wanted && !pthread_create(&helpers[started], NULL, work, &list))
        started++;
    work(&list);
    while (started--)
        pthread_join(helpers[started], NULL);
    ledger_check();
}
