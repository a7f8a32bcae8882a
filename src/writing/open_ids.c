#include "writing/open_ids.h"

#include "tracker/graph_plans.h"

static void mark_attributes(struct definitions *definitions, const struct attribute *attributes)
{
    for (; attributes; attributes = attributes->next) {
        definitions_mark(definitions, INSTANCE(attribute, attributes)->key);
        definitions_mark(definitions, INSTANCE(attribute, attributes)->text);
    }
}

static void mark_scope_path(struct definitions *definitions, const struct scope *scope)
{
    for (; scope; scope = scope->parent) {
        definitions_mark(definitions, INSTANCE(scope, scope)->name);
        mark_attributes(definitions, scope->attributes);
        if (scope->original)
            mark_attributes(definitions, scope->original->attributes);
    }
}

static void mark_call(struct definitions *definitions, const struct open_call *call)
{
    definitions_mark_references(definitions, &call->begin.header);
    definitions_mark(definitions, call->thread);
    definitions_mark(definitions, call->queue);
    definitions_mark(definitions, call->pending);
    mark_attributes(definitions, call->attributes);
    mark_scope_path(definitions, call->scope);
}

static void mark_properties(struct definitions *definitions, const struct map *properties)
{
    MAP_EACH (slot, properties) {
        definitions_mark(definitions, (uint32_t)(slot->key >> 32));
        definitions_mark(definitions, (uint32_t)slot->key);
        definitions_mark(definitions, (uint32_t)((uintptr_t)slot->value - 1));
    }
}

static void mark_thread(struct definitions *definitions, const struct thread_state *thread)
{
    definitions_mark(definitions, thread->id);
    mark_scope_path(definitions, thread->innermost);
    mark_attributes(definitions, thread->operation_attributes);
    for (uint32_t level = 0; level < thread->call_depth; level++)
        if (thread->calls[level])
            mark_call(definitions, thread->calls[level]);
}

static void mark_process(struct definitions *definitions, const struct process_state *process)
{
    definitions_mark(definitions, process->id);
    mark_properties(definitions, &process->properties);
    VECTOR_EACH (clock, &process->clocks)
        definitions_mark(definitions, *clock);
    LIST_EACH (struct thread_state, thread, &process->threads)
        mark_thread(definitions, thread);
    MAP_EACH (slot, &process->plans)
        VECTOR_EACH (node, &((const struct graph_plan *)slot->value)->nodes)
            definitions_mark(definitions, node->work);
    MAP_EACH (slot, &process->nodes) {
        for (const struct node_site *site = slot->value; site; site = site->earlier) {
            definitions_mark(definitions, site->thread);
            definitions_mark(definitions, site->stack);
            mark_scope_path(definitions, site->scope);
        }
    }
}

void open_ids_mark(const struct tracker *tracker, struct definitions *definitions)
{
    mark_properties(definitions, &tracker->tape_values);
    MAP_EACH (slot, &tracker->notes)
        definitions_mark(definitions, (uint32_t)slot->key);
    LIST_EACH (struct process_state, process, &tracker->processes)
        mark_process(definitions, process);
    const struct list *lists[] = {&tracker->overdue, &tracker->awaited, &tracker->lingering,
                                  &tracker->complete};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (struct open_call, launch, lists[i])
            mark_call(definitions, launch);
}

void open_ids_drop_freed(struct tracker *tracker, const struct definitions *definitions)
{
    struct map owners = {0};
    MAP_EACH (slot, &tracker->owners)
        if (definitions_get(definitions, (uint32_t)slot->key))
            map_put(&owners, slot->key, slot->value);
    map_free(&tracker->owners);
    tracker->owners = owners;
}

void open_ids_find_oldest_scopes(const struct tracker *tracker, struct map *oldest)
{
    MAP_EACH (slot, &tracker->threads_by_id) {
        VECTOR_EACH (open, &((const struct thread_state *)slot->value)->scopes) {
            const struct scope *scope = open->scope->original ? open->scope->original : open->scope;
            const struct scope *known = map_get(oldest, INSTANCE(scope, scope)->name);
            if (!known || scope->begin_ns < known->begin_ns)
                map_put(oldest, INSTANCE(scope, scope)->name, (void *)scope);
        }
    }
}
