/* The calls that each thread is in. */
#include "timeline/joiner.h"

static void finish(struct joiner *joiner, struct thread_state *thread, uint32_t level)
{
    struct call_instance *call = thread->calls[level];
    thread->calls[level] = NULL;
    if (call->list)
        launches_update(joiner, call);
    if (joiner->stage && !joiner->restating) {
        call->holders++;
        stage_add(joiner->stage, &thread->entry->lane, EVENT_CALL, thread->last_ns, call);
    }
    /* The caller may still look at it. */
    call_release(joiner->instances, (const struct call *)joiner->last_call);
    joiner->last_call = call;
}

void calls_abandon(struct joiner *joiner, struct thread_state *thread, uint32_t from_depth)
{
    for (uint32_t depth = thread->call_depth; depth >= from_depth; depth--)
        if (thread->calls[depth - 1])
            finish(joiner, thread, depth - 1);
    thread->call_depth = LESSER(thread->call_depth, from_depth - 1);
}

static uint32_t depth_within_limit(uint32_t depth)
{
    return depth ? LESSER(depth, LIMIT_CALL_DEPTH) : 1;
}

struct call_instance *calls_begin(struct joiner *joiner, struct thread_state *thread,
                                  const struct call_begin_record *record)
{
    uint32_t depth = depth_within_limit(record->depth);
    if (UNLIKELY(thread->call_depth >= depth))
        calls_abandon(joiner, thread, depth);

    struct instances *instances = joiner->instances;
    struct call_instance *call = pool_take(&instances->calls, &instances->arena, sizeof *call);
    call->call = (struct call){
        .launch_id = record->launch ? ++instances->launch_count : 0,
        .api = record->api < API_COUNT ? record->api : API_NONE,
        .kind = record->kind < CALL_KIND_COUNT ? record->kind : CALL_WAIT,
        .flags = CALL_OPEN,
        .depth = depth,
        .expected = record->launch ? OPERATIONS_UNKNOWN : 0,
        .name = bindings_name(joiner->bindings, record->name),
        .thread = (const struct thread *)thread->entry,
        .scope = scope_hold(thread_scope(thread)),
        .stack = bindings_get(joiner->bindings, FIELD_STACK, record->stack),
        .start_ns = joiner_time(joiner, record->time),
        .end_ns = TIME_UNKNOWN,
    };
    for (uint32_t level = 0; level + 1 < depth; level++)
        call->call.in_compile |=
            thread->calls[level] && thread->calls[level]->call.kind == CALL_COMPILE;
    call->holders = 1;
    call->thread = thread->id;
    call->begin = *record;
    call->queue = call->pending = call->pending_others = call->outputs = 0;
    call->list = NULL;
    thread->calls[depth - 1] = call;
    thread->call_depth = depth;
    if (record->launch)
        launches_add(joiner, thread->process, call);
    return call;
}

struct call_instance *calls_end(struct joiner *joiner, struct thread_state *thread,
                                const struct call_end_record *record)
{
    uint32_t depth = depth_within_limit(record->depth);
    if (UNLIKELY(thread->call_depth > depth))
        calls_abandon(joiner, thread, depth + 1);
    struct call_instance *instance = thread->calls[depth - 1];
    if (!instance)
        return NULL;

    struct call *call = &instance->call;
    int64_t end_ns = joiner_time(joiner, record->time);
    call->end_ns = GREATER(end_ns, call->start_ns);
    call->flags = record->flags & ~(uint32_t)(CALL_OPEN | CALL_IN_COMPILE);
    call->in_compile |= record->flags & CALL_IN_COMPILE;
    instance->queue = record->queue ? record->queue : instance->queue;
    call->queue = bindings_get(joiner->bindings, FIELD_QUEUE, instance->queue);
    call->expected = call->launch_id ? record->operations : 0;
    if (call->flags & CALL_CAPTURED || (call->flags & CALL_FAILED && !call->expected))
        call->launch_id = call->expected = 0;
    thread->call_depth = depth - 1;
    finish(joiner, thread, depth - 1);
    return instance;
}

struct call_instance *calls_innermost(const struct thread_state *thread)
{
    return thread->call_depth ? thread->calls[thread->call_depth - 1] : NULL;
}
