/* Launches whose work may still report.
 *
 * An awaited launch holds back the horizon, since its work may lie anywhere after it. It stops
 * doing so when it has reported all that it promised, when its back end's watermark has passed it,
 * or when patience runs out. It can still be joined after that: for as long as its back end has it
 * in flight, and else until many more have been given up. */
#include "tracker/calls.h"

enum { MAX_IN_FLIGHT = 1 << 23 };

#define QUIET_NS (2 * SECOND_NS)
#define LINGER_NS (5 * SECOND_NS)

static struct open_call *first_of(const struct list *list)
{
    return list_item(list->first, offsetof(struct open_call, link));
}

/* The caller sees to its list. */
static inline void forget(struct tracker *tracker, struct open_call *launch, bool is_unfinished)
{
    struct launch_table *table = &launch->process->launches[launch->api];
    assert(launch_table_find(table, launch->begin.launch) == launch);
    launch_table_remove(table, launch->begin.launch);
    launch->list = NULL;
    if (UNLIKELY(is_unfinished || launch->rows.parts) && tracker->listener->launch_retires)
        tracker->listener->launch_retires(tracker, launch, is_unfinished);
    call_release(tracker->instances, launch);
}

void launches_retire(struct tracker *tracker, struct open_call *launch, bool cut)
{
    list_remove(launch->list, &launch->link);
    forget(tracker, launch, !cut && launch_is_unfinished(launch));
}

static bool watermark_has_passed(const struct open_call *launch)
{
    return !(launch->flags & CALL_OPEN) &&
           launch->process->watermark_ns[launch->api] > launch->start_ns;
}

/* Frees the oldest launch that was set aside, unless its work is still to come. */
static void make_room(struct tracker *tracker, struct list *list)
{
    struct open_call *oldest = first_of(list);
    if (list != &tracker->overdue || watermark_has_passed(oldest) || list->count > MAX_IN_FLIGHT)
        launches_retire(tracker, oldest, false);
}

void launches_set_aside(struct tracker *tracker, struct open_call *launch)
{
    bool owes = launch_is_unfinished(launch) || launch->flags & CALL_OPEN;
    struct list *list = owes ? &tracker->overdue : &tracker->lingering;
    launch->heard_ns = tracker->drained_ns;
    launch_move(launch, list);
    if (list->count > MAX_SET_ASIDE)
        make_room(tracker, list);
}

void launches_shed(struct tracker *tracker)
{
    if (tracker->awaited.count > MAX_AWAITED)
        launches_set_aside(tracker, first_of(&tracker->awaited));
    if (tracker->complete.count > MAX_SET_ASIDE)
        launches_retire(tracker, first_of(&tracker->complete), false);
}

struct link *launches_first_after(const struct tracker *tracker, int64_t floor_ns)
{
    struct link *later = NULL;
    for (struct link *link = tracker->awaited.last;
         link && CONTAINER_OF(link, struct open_call, link)->floor_ns > floor_ns;
         link = link->previous)
        later = link;
    return later;
}

void launches_adopt(struct open_call *launch, struct list *list, struct link *later)
{
    struct launch_table *table = &launch->process->launches[launch->api];
    assert(!launch->holders && !launch_table_find(table, launch->begin.launch));
    launch_table_add(table, launch->begin.launch, launch);
    launch->holders = 1;
    list_insert(launch->list = list, &launch->link, later);
}

static bool is_still_awaited(const struct tracker *tracker, const struct open_call *launch)
{
    int64_t now_ns = tracker->drained_ns, start_ns = launch->start_ns;
    bool passed = watermark_has_passed(launch);
    assert(launch->floor_ns <= now_ns);
    if (launch->reported && launch->expected == OPERATIONS_UNKNOWN)
        return !passed && GREATER(launch->heard_ns, start_ns) + QUIET_NS > now_ns;
    if (!passed && tracker->trusts_watermarks &&
        launch->process->watermark_ns[launch->api] != LONG_AGO_NS)
        return true;
    return start_ns + (passed ? LAUNCH_GRACE_NS : tracker->patience_ns) > now_ns;
}

void launches_age(struct tracker *tracker)
{
    LIST_EACH (struct open_call, launch, &tracker->complete) {
        assert(!launch_is_unfinished(launch));
        forget(tracker, launch, false);
    }
    tracker->complete = (struct list){0};
    struct open_call *launch;
    while ((launch = first_of(&tracker->awaited)) && !is_still_awaited(tracker, launch))
        launches_set_aside(tracker, launch);
    while ((launch = first_of(&tracker->lingering)) &&
           launch->heard_ns + LINGER_NS < tracker->drained_ns)
        launches_retire(tracker, launch, false);
}

void launches_end_process(struct tracker *tracker, const struct process_state *process, bool cut)
{
    struct list *lists[] = {&tracker->overdue, &tracker->awaited, &tracker->lingering,
                            &tracker->complete};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (struct open_call, launch, lists[i])
            if (launch->process == process)
                launches_retire(tracker, launch, cut && lists[i] != &tracker->overdue);
}
