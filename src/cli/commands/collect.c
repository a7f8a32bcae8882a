/* The collector that gputape_start() runs when there is no launcher. It ends with its program. */
#include "base/clock.h"
#include "cli/command.h"
#include "collect/collector.h"

#include <signal.h>
#include <unistd.h>

#define ATTACH_WITHIN_NS (30 * SECOND_NS)

static int run(int argc, char **argv)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    getsockopt(COLLECTOR_LISTENER_DESCRIPTOR, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
    if (argc != 1 || !listening)
        return command_fail(EXIT_BAD_INPUT, "'%s' is for libgputape's own use", argv[0]);
    /* A scheduler signals a whole job, and the program may still have work to record then. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    (void)!chdir("/");

    struct collector *collector =
        collector_open((struct listener){{COLLECTOR_LISTENER_DESCRIPTOR, -1}}, false);
    struct cost_keeper *cost_keeper = collector->cost_keeper = cost_keeper_open();
    while (collector->processes.count ||
           (!collector->process_count && host_clock_now_ns(&collector->clock) < ATTACH_WITHIN_NS))
        collector_step(collector, -1);
    bool is_whole = collector_close(collector, &(struct error){0});
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    cost_keeper_close(cost_keeper, is_whole, false);
    return is_whole ? 0 : EXIT_BAD_INPUT;
}

const struct command command_collect = {.name = "collect", .run = run};
