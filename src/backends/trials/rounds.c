/* The trials, which are the same for every API. A figure is a median, since the machine may be put
 * to other work at any moment. */
#include "backends/trials/trials.h"
#include "base/ascending.h"
#include "base/clock.h"
#include "base/files.h"

#include <err.h>
#include <gputape/gputape.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 15, QUEUED_REPLAYS = 4 };

/* More than a core's own caches hold. */
enum { FILLER_BYTES = 4 << 20, LINE_BYTES = 64 };

void trials_check(long result, const char *call)
{
    if (result)
        errx(1, "%s failed with %ld", call, result);
}

void trials_name_uuid(struct trial_device *device, const unsigned char bytes[16])
{
    char *end = device->uuid;
    for (size_t i = 0; i < 16; i++)
        end += sprintf(end, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
}

static double since_ns(int64_t began_ns, int count)
{
    return (double)(clock_monotonic_ns() - began_ns) / count;
}

/* It waits afterwards, and that is timed only if `is_awaited`. */
static double launches_ns(enum trial_work work, int count, bool is_awaited)
{
    int64_t began_ns = clock_monotonic_ns();
    trials_launch(work, count);
    double launching_ns = since_ns(began_ns, 1);
    trials_wait();
    return is_awaited ? since_ns(began_ns, 1) : launching_ns;
}

static void fill_caches(void)
{
    static volatile char filler[FILLER_BYTES];
    for (size_t i = 0; i < FILLER_BYTES; i += LINE_BYTES)
        filler[i]++;
}

static void make_scope(void)
{
    gputape_scope_begin("empty");
    gputape_scope_end();
}

static double each_ns(void (*run)(void))
{
    int64_t began_ns = clock_monotonic_ns();
    for (int i = 0; i < IN_A_TURN; i++)
        run();
    return since_ns(began_ns, IN_A_TURN);
}

/* What a queue takes to start and to be heard of is the same in both, and drops out. */
static double period_ns(enum trial_work work, int few, int many)
{
    double few_ns = launches_ns(work, few, true);
    return (launches_ns(work, many, true) - few_ns) / (many - few);
}

static double take_turn(enum trial trial)
{
    switch (trial) {
    case TRIAL_LAUNCH:
        return launches_ns(WORK_LEAST, IN_A_TURN, false) / IN_A_TURN;
    case TRIAL_COLD_LAUNCH:
        fill_caches();
        return launches_ns(WORK_LEAST, 1, false);
    case TRIAL_CALL:
        return each_ns(trials_wait);
    case TRIAL_SCOPE:
        return each_ns(make_scope);
    case TRIAL_ROUND_TRIP:
        return launches_ns(WORK_LEAST, 1, true);
    case TRIAL_KERNEL:
        return period_ns(WORK_LONG, FEW_QUEUED, MANY_QUEUED);
    case TRIAL_NODE:
        return period_ns(WORK_LARGE_GRAPH, 1, QUEUED_REPLAYS) / LARGE_GRAPH_NODES;
    default:
        return launches_ns(trial == TRIAL_SMALL_REPLAY ? WORK_SMALL_GRAPH : WORK_LARGE_GRAPH, 1,
                           false);
    }
}

static double run_trial(enum trial trial)
{
    if (!trials_have_graphs &&
        (trial == TRIAL_SMALL_REPLAY || trial == TRIAL_LARGE_REPLAY || trial == TRIAL_NODE))
        return 0;
    double turns_ns[TURNS];
    size_t count = trial >= TRIAL_KERNEL ? 1 : trial >= TRIAL_SMALL_REPLAY ? TURNS / 3 : TURNS;
    gputape_scope_begin(trial_name(trial));
    for (size_t i = 0; i < count; i++)
        turns_ns[i] = take_turn(trial);
    gputape_scope_end();
    qsort(turns_ns, count, sizeof *turns_ns, doubles_ascending);
    return turns_ns[count / 2];
}

/* Only this thread, and only once the driver's own have been made. */
static void move_to(int processor)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    sched_setaffinity(0, sizeof only, &only);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "this is for 'gputape calibrate' to run");
    struct trial_device device = {0};
    trials_find_device(argv[1], &device);
    bool is_heard = file_write_all(TRIAL_DESCRIPTOR, &device, sizeof device);
    for (bool is_first = true; is_heard && read(TRIAL_DESCRIPTOR, &(char){0}, 1) == 1;
         is_first = false) {
        if (is_first) {
            trials_prepare();
            launches_ns(WORK_LEAST, 1, true);
            move_to((int)strtol(argv[2], NULL, 10));
        }
        launches_ns(WORK_LONG, FEW_QUEUED, true); /* the device was the other program's */
        struct trial_round round;
        for (enum trial trial = 0; trial < TRIAL_COUNT; trial++)
            round.ns[trial] = run_trial(trial);
        is_heard = file_write_all(TRIAL_DESCRIPTOR, &round, sizeof round);
    }
    return 0;
}
