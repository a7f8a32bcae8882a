/* Launches whose work may still report.
 *
 * An awaited launch holds back the horizon, since its work may lie anywhere after it. It stops
 * doing so when it has reported all that it promised, when its back end's watermark has passed it,
 * or when patience runs out. It can still be joined after that: for as long as its back end has it
 * in flight, and else until many more have been given up. */
#include "timeline/joiner.h"

enum { MAX_AWAITED = 1 << 19, MAX_SET_ASIDE = 1 << 17, MAX_IN_FLIGHT = 1 << 23 };

/* A watermark is a back end's estimate, so a launch with nothing to show gets this much longer. */
#define GRACE_NS SECOND_NS
#define QUIET_NS (2 * SECOND_NS)
#define LINGER_NS (5 * SECOND_NS)

static struct call_instance *first_of(const struct list *list)
{
    return list->first ? CONTAINER_OF(list->first, struct call_instance, link) : NULL;
}

static void move_to(struct list *list, struct call_instance *launch)
{
    list_remove(launch->list, &launch->link);
    list_append(list, &launch->link);
    launch->list = list;
}

bool launch_is_unfinished(const struct call_instance *launch)
{
    if (launch->call.flags & CALL_OPTIONAL)
        return false;
    return launch->call.expected == OPERATIONS_UNKNOWN ? !launch->reported
                                                       : launch->reported < launch->call.expected;
}

static void retire(struct joiner *joiner, struct call_instance *launch, bool cut)
{
    list_remove(launch->list, &launch->link);
    launch->list = NULL;
    map_remove(&launch->process->launches[launch->call.api], launch->begin.launch);
    if (launch->enclosing) {
        MAP_EACH (slot, launch->enclosing)
            operation_release(joiner->instances, slot->value);
        map_free(launch->enclosing);
        free(launch->enclosing);
    }
    if (launch->replayed)
        scope_release(joiner->instances, launch->replayed);
    if (joiner->stage && !cut && launch_is_unfinished(launch))
        stage_add(joiner->stage, &joiner->stage->stray, EVENT_UNFINISHED, joiner->latest_ns,
                  launch);
    else
        call_release(joiner->instances, &launch->call);
}

static bool watermark_has_passed(const struct call_instance *launch)
{
    return !(launch->call.flags & CALL_OPEN) &&
           launch->process->watermark_ns[launch->call.api] > launch->call.start_ns;
}

/* Frees the oldest launch that was set aside, unless its work is still to come. */
static void make_room(struct joiner *joiner, struct list *list)
{
    struct call_instance *oldest = first_of(list);
    if (list != &joiner->overdue || watermark_has_passed(oldest) || list->count > MAX_IN_FLIGHT)
        retire(joiner, oldest, false);
}

static void set_aside(struct joiner *joiner, struct call_instance *launch)
{
    bool owes = launch_is_unfinished(launch) || launch->call.flags & CALL_OPEN;
    struct list *list = owes ? &joiner->overdue : &joiner->lingering;
    launch->heard_ns = joiner->drained_ns;
    move_to(list, launch);
    if (list->count > MAX_SET_ASIDE)
        make_room(joiner, list);
}

void launches_add(struct joiner *joiner, struct process_state *process,
                  struct call_instance *launch)
{
    struct map *launches = &process->launches[launch->call.api];
    struct call_instance *namesake = map_get(launches, launch->begin.launch);
    if (UNLIKELY(namesake))
        retire(joiner, namesake, false);
    map_put(launches, launch->begin.launch, launch);
    launch->holders++;
    launch->reported = 0;
    launch->process = process;
    launch->floor_ns = launch->heard_ns = joiner->drained_ns;
    launch->enclosing = NULL;
    launch->replayed = NULL;
    launch->list = &joiner->awaited;
    list_append(launch->list, &launch->link);
    if (UNLIKELY(joiner->awaited.count > MAX_AWAITED))
        set_aside(joiner, first_of(&joiner->awaited));
    if (UNLIKELY(joiner->complete.count > MAX_SET_ASIDE))
        retire(joiner, first_of(&joiner->complete), false);
}

void launches_update(struct joiner *joiner, struct call_instance *launch)
{
    launch->heard_ns = joiner->drained_ns;
    if (launch->reported >= launch->call.expected)
        move_to(&joiner->complete, launch);
    else if (launch->list != &joiner->awaited)
        set_aside(joiner, launch);
}

static bool is_still_awaited(const struct joiner *joiner, const struct call_instance *launch)
{
    int64_t now_ns = joiner->drained_ns, start_ns = launch->call.start_ns;
    bool passed = watermark_has_passed(launch);
    if (launch->reported && launch->call.expected == OPERATIONS_UNKNOWN)
        return !passed && GREATER(launch->heard_ns, start_ns) + QUIET_NS > now_ns;
    if (!passed && joiner->trusts_watermarks &&
        launch->process->watermark_ns[launch->call.api] != LONG_AGO_NS)
        return true;
    return start_ns + (passed ? GRACE_NS : joiner->patience_ns) > now_ns;
}

void launches_age(struct joiner *joiner)
{
    struct call_instance *launch;
    while ((launch = first_of(&joiner->complete)))
        retire(joiner, launch, false);
    while ((launch = first_of(&joiner->awaited)) && !is_still_awaited(joiner, launch))
        set_aside(joiner, launch);
    while ((launch = first_of(&joiner->lingering)) &&
           launch->heard_ns + LINGER_NS < joiner->drained_ns)
        retire(joiner, launch, false);
}

void launches_retire(struct joiner *joiner, const struct process_state *process, bool cut)
{
    struct list *lists[] = {&joiner->overdue, &joiner->awaited, &joiner->lingering,
                            &joiner->complete};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (struct call_instance, launch, lists[i])
            if (launch->process == process)
                retire(joiner, launch, cut && lists[i] != &joiner->overdue);
}
