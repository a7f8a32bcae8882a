#include "tracker/calls.h"

void calls_abandon(struct tracker *tracker, struct thread_state *thread, uint32_t from_depth)
{
    for (uint32_t depth = thread->call_depth; depth >= from_depth; depth--) {
        struct open_call *call = thread->calls[depth - 1];
        if (!call)
            continue;
        thread->calls[depth - 1] = NULL;
        if (call->list)
            launch_update(tracker, call);
        if (tracker->listener->call_abandoned)
            tracker->listener->call_abandoned(tracker, thread, call);
        call_release(tracker->instances, call);
    }
    thread->call_depth = LESSER(thread->call_depth, from_depth - 1);
}

bool calls_are_compiling(const struct thread_state *thread, uint32_t depth)
{
    for (uint32_t level = 0; level + 1 < depth; level++)
        if (thread->calls[level] && thread->calls[level]->kind == CALL_COMPILE)
            return true;
    return false;
}

struct open_call *calls_find_in_any_api(const struct process_state *process, uint64_t id)
{
    struct open_call *launch = NULL;
    for (unsigned api = 0; !launch && api < API_COUNT; api++)
        launch = launch_table_find(&process->launches[api], id);
    return launch;
}
