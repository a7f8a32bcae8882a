/* Joins an operation to its launch, its parent and its graph node, and converts its times. */
#include "timeline/clocks.h"
#include "timeline/joiner.h"

enum { MAX_NESTING = LIMIT_SCOPE_DEPTH, RECORDED_FLAGS = UINT16_MAX };

void operations_set_times(const struct joiner *joiner, struct operation *operation,
                          uint32_t clock_id, const struct operation_record *record)
{
    if (operation->flags & OPERATION_INVALID) {
        /* Its back end knows better than we could. */
    } else if (clock_id) {
        const struct device_clock *clock = map_get(&joiner->clocks, clock_id);
        struct clock_bounds bounds = {
            .launched = operation->launch,
            .launch_ns = operation->launch ? operation->launch->start_ns : 0,
            .latest_ns = joiner->latest_ns,
        };
        operation->flags |= clock ? device_clock_convert(clock, record->start, record->end, &bounds,
                                                         &operation->start_ns, &operation->end_ns)
                                  : OPERATION_INVALID;
    } else {
        operation->start_ns = joiner_time(joiner, (int64_t)record->start);
        operation->end_ns = joiner_time(joiner, (int64_t)record->end);
        if (operation->end_ns < operation->start_ns || (!record->start && !record->end))
            operation->flags |= OPERATION_INVALID;
    }
    if (operation->flags & OPERATION_INVALID)
        operation->start_ns = operation->end_ns = TIME_UNKNOWN;
    else if (operation->launch && operation->start_ns < operation->launch->start_ns)
        operation->flags |= OPERATION_EARLY;
}

static void nest(struct joiner *joiner, struct call_instance *launch,
                 struct operation_instance *instance, const struct operation_record *record)
{
    struct operation_instance *parent =
        record->parent && launch->enclosing ? map_get(launch->enclosing, record->parent) : NULL;
    if (parent && parent->nesting < MAX_NESTING) {
        parent->holders++;
        instance->nesting = parent->nesting + 1;
        instance->operation.parent = &parent->operation;
    }
    if (record->part && record->flags & OPERATION_ENCLOSES) {
        if (!launch->enclosing)
            launch->enclosing = NEW(struct map);
        operation_release(joiner->instances, map_get(launch->enclosing, record->part));
        instance->holders++;
        map_put(launch->enclosing, record->part, instance);
    }
}

static void attribute(struct joiner *joiner, const struct process_state *process,
                      struct call_instance *launch, struct operation *operation)
{
    const struct node_site *site =
        operation->node
            ? graphs_site(process, operation->node, launch ? launch->call.start_ns : INT64_MAX)
            : NULL;
    if (site)
        operation->stack = bindings_get(joiner->bindings, FIELD_STACK, site->stack);
    if (!operation->stack && launch)
        operation->stack = launch->call.stack;
    if (site && site->scope)
        operation->scope =
            launch ? graphs_scope(joiner, launch, site->scope) : scope_hold(site->scope);
    else if (launch)
        operation->scope = scope_hold(launch->call.scope);
}

static void stage_operation(struct joiner *joiner, struct thread_state *thread,
                            struct call_instance *launch, const struct operation_record *record)
{
    struct queue_entry *queue = bindings_get(joiner->bindings, FIELD_QUEUE, record->queue);
    const struct work *work = bindings_get(joiner->bindings, FIELD_WORK, record->work);
    if (UNLIKELY(!queue || !work)) {
        joiner_count(joiner, "operations whose name or queue was lost", true);
        return;
    }
    struct instances *instances = joiner->instances;
    struct operation_instance *instance =
        pool_take(&instances->operations, &instances->arena, sizeof *instance);
    struct operation *operation = &instance->operation;
    *operation = (struct operation){
        .flags = record->flags & RECORDED_FLAGS,
        .work = work,
        .queue = &queue->queue,
        .launch = (const struct call *)launch,
        .error_ns = record->error_ns,
        .bytes = record->bytes,
        .node = record->node,
        .attributes = thread->operation_attributes,
    };
    thread->operation_attributes = NULL;
    instance->holders = 1;
    instance->nesting = 0;
    if (launch) {
        launch->holders++;
        if (record->part || record->parent)
            nest(joiner, launch, instance, record);
    }
    attribute(joiner, thread->process, launch, operation);
    operations_set_times(joiner, operation, queue->clock, record);

    int64_t time_ns = operation->start_ns;
    if (operation->flags & OPERATION_INVALID)
        time_ns = launch ? launch->call.start_ns : joiner->latest_ns;
    stage_add(joiner->stage, &queue->lane, EVENT_OPERATION, time_ns, instance);
}

static void stage_nodes(struct joiner *joiner, struct thread_state *thread,
                        struct call_instance *launch, const struct operation_record *replay)
{
    const struct graph_plan *plan = graphs_plan(thread->process, replay->node);
    if (!plan) {
        joiner_count(joiner, "replays whose graph's nodes were lost", true);
        return;
    }
    VECTOR_EACH (node, &plan->nodes) {
        struct operation_record expanded = graphs_expand(plan, node, replay);
        if (node->work)
            stage_operation(joiner, thread, launch, &expanded);
    }
}

static struct call_instance *find_launch(const struct joiner *joiner,
                                         const struct process_state *process, uint64_t id,
                                         uint32_t queue)
{
    unsigned api = queue < joiner->apis.count ? joiner->apis.items[queue] : 0;
    struct call_instance *launch = id ? map_get(&process->launches[api], id) : NULL;
    /* One API may launch on another's queue, as HIP does on HSA's. */
    for (api = 0; !launch && id && api < API_COUNT; api++)
        launch = map_get(&process->launches[api], id);
    return launch;
}

struct call_instance *operations_pending(struct joiner *joiner, struct thread_state *thread,
                                         const struct pending_record *record)
{
    struct call_instance *launch =
        find_launch(joiner, thread->process, record->launch, record->queue);
    if (launch) {
        launch->pending = record->work;
        launch->pending_others = record->others;
        launch->queue = record->queue;
        launch->call.pending = bindings_get(joiner->bindings, FIELD_WORK, record->work);
        launch->call.queue = bindings_get(joiner->bindings, FIELD_QUEUE, record->queue);
    }
    return launch;
}

struct call_instance *operations_join(struct joiner *joiner, struct thread_state *thread,
                                      const struct operation_record *record)
{
    struct call_instance *launch =
        find_launch(joiner, thread->process, record->launch, record->queue);
    if (joiner->stage && UNLIKELY(record->flags & OPERATION_FOR_NODES))
        stage_nodes(joiner, thread, launch, record);
    else if (joiner->stage)
        stage_operation(joiner, thread, launch, record);
    if (UNLIKELY(thread->operation_attributes)) {
        attributes_release(joiner->instances, thread->operation_attributes);
        thread->operation_attributes = NULL;
    }
    if (launch) {
        launch->reported++;
        launches_update(joiner, launch);
    }
    return launch && launch->list ? launch : NULL;
}
