/* Each thread's open scopes. Whatever the records do, the events that come of them nest: when a
 * scope ends under others, those end with it and go on as copies. Times are the thread's last. */
#include "tracker/tracker.h"

#include <string.h>

enum { MAX_OPEN = 2 * LIMIT_SCOPE_DEPTH, MAX_EARLY_ENDS = 4096 };

struct early_end {
    int64_t time_ns, seen_ns;
};

static void open_under_innermost(struct tracker *tracker, struct thread_state *thread,
                                 struct open_scope open)
{
    assert(open.scope->parent == thread->innermost);
    VECTOR_PUSH(&thread->scopes, open);
    thread->innermost = open.scope;
    open.scope->begin_ns = thread->last_ns;
    if (tracker->listener->scope_begins)
        tracker->listener->scope_begins(tracker, thread, open.scope);
}

static void announce_end(struct tracker *tracker, struct thread_state *thread, struct scope *scope,
                         bool left_open)
{
    assert(scope->begin_ns <= thread->last_ns);
    if (tracker->listener->scope_ends)
        tracker->listener->scope_ends(tracker, thread, scope, left_open);
}

static void keep_outermost(struct thread_state *thread, size_t count)
{
    thread->scopes.count = count;
    thread->innermost = count ? thread->scopes.items[count - 1].scope : thread->adopted;
}

static void forget_range(struct tracker *tracker, struct thread_state *thread,
                         const struct open_scope *open)
{
    map_remove(&thread->process->ranges, open->range);
    tracker->due_ranges -= open->due_ns != INT64_MAX;
}

/* Ends the scopes from a position up. Those for which `goes_on` holds begin again, and with no such
 * function all are left open. */
static void rebuild(struct tracker *tracker, struct thread_state *thread, size_t from,
                    bool (*goes_on)(const struct open_scope *open, uint64_t argument),
                    uint64_t argument)
{
    struct open_scope *scopes = thread->scopes.items;
    size_t count = thread->scopes.count;
    for (size_t i = count; i > from; i--)
        announce_end(tracker, thread, scopes[i - 1].scope, !goes_on);
    keep_outermost(thread, from);
    for (size_t i = from; i < count; i++) {
        struct open_scope open = scopes[i];
        struct scope *ended = open.scope;
        if (goes_on && goes_on(&open, argument)) {
            const struct scope *first = ended->original ? ended->original : ended;
            open.scope = scope_copy(tracker->instances, thread->innermost, first);
            open_under_innermost(tracker, thread, open);
        } else if (!open.depth) {
            forget_range(tracker, thread, &open);
        }
        scope_release(tracker->instances, ended);
    }
}

static bool is_range(const struct open_scope *open, uint64_t unused)
{
    (void)unused;
    return !open->depth;
}

static bool is_not(const struct open_scope *open, uint64_t range)
{
    return open->depth || open->range != range;
}

static bool is_any(const struct open_scope *open, uint64_t unused)
{
    (void)open, (void)unused;
    return true;
}

void scopes_end(struct tracker *tracker, struct thread_state *thread, uint32_t depth)
{
    const struct open_scope *scopes = thread->scopes.items;
    size_t count = thread->scopes.count, from = count;
    if (LIKELY(count && scopes[count - 1].depth == depth &&
               (count == 1 || scopes[count - 2].depth != depth))) {
        announce_end(tracker, thread, scopes[count - 1].scope, false);
        keep_outermost(thread, count - 1);
        scope_release(tracker->instances, scopes[count - 1].scope);
        return;
    }
    for (size_t i = count; i && (!scopes[i - 1].depth || scopes[i - 1].depth >= depth); i--)
        if (scopes[i - 1].depth)
            from = i - 1;
    if (from < count)
        rebuild(tracker, thread, from, is_range, 0);
}

static void set_due(struct tracker *tracker, struct thread_state *thread, uint64_t range,
                    int64_t time_ns)
{
    VECTOR_EACH (open, &thread->scopes) {
        if (!is_not(open, range) && open->due_ns == INT64_MAX) {
            open->due_ns = time_ns;
            thread->due_ns = LESSER(thread->due_ns, time_ns);
            tracker->due_ranges++;
        }
    }
}

static bool find_levels(struct tracker *tracker, const struct scope *parent,
                        const struct name *name, struct scope_levels *levels)
{
    return tracker->listener->levels_of &&
           tracker->listener->levels_of(tracker, parent, name, levels);
}

static void set_adopted(struct tracker *tracker, struct thread_state *thread, struct scope *adopted)
{
    struct scope *old = thread->adopted;
    thread->adopted = adopted;
    rebuild(tracker, thread, 0, is_any, 0);
    scope_release(tracker->instances, old);
}

/* All have the record's depth or range, and so end together. Returns whether there are any. */
static APART bool open_levels(struct tracker *tracker, struct thread_state *thread,
                              const struct scope_levels *levels, struct open_scope open)
{
    const struct scope_level *level = levels->items, *end = level + levels->count;
    if (levels->is_threads_job && !thread->innermost)
        set_adopted(tracker, thread,
                    scope_new(tracker->instances, NULL, level->name, 0, level->kind));
    else if (levels->ends_threads_job && thread->adopted && thread->adopted->kind == SCOPE_AUTOTUNE)
        set_adopted(tracker, thread, NULL);
    level += levels->is_threads_job && thread->innermost->name == level->name;
    for (; level < end && thread->scopes.count < MAX_OPEN; level++) {
        open.scope = scope_new(tracker->instances, thread->innermost, level->name, 0, level->kind);
        open_under_innermost(tracker, thread, open);
    }
    return open.scope;
}

void scopes_begin(struct tracker *tracker, struct thread_state *thread, uint32_t depth,
                  uint64_t range, uint32_t name, uint32_t kind)
{
    if (LIKELY(depth))
        scopes_end(tracker, thread, depth);
    else if (map_get(&thread->process->ranges, range))
        return;
    if (UNLIKELY(thread->scopes.count >= MAX_OPEN)) {
        tracker_count(tracker, "scopes nested too deep", true);
        return;
    }
    const struct name *text = tracker_name(tracker, name);
    struct open_scope open = {NULL, depth, range, INT64_MAX};
    struct scope_levels levels;
    if (LIKELY(!find_levels(tracker, thread->innermost, text, &levels))) {
        open.scope = scope_new(tracker->instances, thread->innermost, text, name, kind);
        open_under_innermost(tracker, thread, open);
    } else if (!open_levels(tracker, thread, &levels, open)) {
        if (!depth && thread->process->left_out.count < MAX_EARLY_ENDS)
            map_put(&thread->process->left_out, range, thread);
        return;
    }
    if (LIKELY(depth))
        return;

    map_put(&thread->process->ranges, range, thread);
    struct early_end *end = map_remove(&thread->process->early_ends, range);
    if (end) {
        tracker->due_ranges--;
        set_due(tracker, thread, range, end->time_ns);
        free(end);
    }
}

void scopes_end_due(struct tracker *tracker, struct thread_state *thread, int64_t time_ns)
{
    for (;;) {
        size_t first = 0;
        thread->due_ns = INT64_MAX;
        for (size_t i = 0; i < thread->scopes.count; i++) {
            if (thread->scopes.items[i].due_ns < thread->due_ns) {
                thread->due_ns = thread->scopes.items[i].due_ns;
                first = i;
            }
        }
        if (thread->due_ns == INT64_MAX || thread->due_ns > time_ns)
            return;
        thread->last_ns = GREATER(thread->last_ns, thread->due_ns);
        rebuild(tracker, thread, first, is_not, thread->scopes.items[first].range);
    }
}

/* Threads' records are not in order with each other, so an end from another thread takes effect
 * when the owner's own records reach its time. */
void scopes_end_range(struct tracker *tracker, struct thread_state *thread, uint64_t range,
                      int64_t time_ns)
{
    struct process_state *process = thread->process;
    struct thread_state *owner = map_get(&process->ranges, range);
    if (owner) {
        set_due(tracker, owner, range, time_ns);
        if (owner == thread)
            scopes_end_due(tracker, thread, time_ns);
    } else if (!map_remove(&process->left_out, range) &&
               process->early_ends.count < MAX_EARLY_ENDS &&
               !map_get(&process->early_ends, range)) {
        struct early_end *end = NEW(struct early_end);
        *end = (struct early_end){time_ns, GREATER(time_ns, tracker->drained_ns)};
        map_put(&process->early_ends, range, end);
        tracker->due_ranges++;
    }
}

void scopes_forget_early_ends(struct tracker *tracker, struct process_state *process, bool all)
{
    MAP_EACH (slot, &process->early_ends)
        if (!all && ((struct early_end *)slot->value)->seen_ns + SECOND_NS > tracker->drained_ns)
            return;
    MAP_EACH (slot, &process->early_ends)
        free(slot->value);
    tracker->due_ranges -= process->early_ends.count;
    map_free(&process->early_ends);
}

void scopes_adopt(struct tracker *tracker, struct thread_state *thread,
                  const struct adopt_record *record)
{
    const struct scope *parent = thread->adopted;
    while (parent && INSTANCE(scope, parent)->adopted_depth >= record->depth)
        parent = parent->parent;
    if (!record->depth || record->depth > 2 * MAX_OPEN) {
        set_adopted(tracker, thread, NULL);
        return;
    }
    const struct name *name = tracker_name(tracker, record->name);
    struct scope_levels levels;
    if (!find_levels(tracker, parent, name, &levels))
        levels = (struct scope_levels){1, {{name, record->kind}}};
    struct scope *adopted = scope_hold(parent);
    for (size_t i = 0; i < levels.count && !(adopted && adopted->depth == 2 * MAX_OPEN); i++) {
        parent = adopted;
        adopted = scope_new(tracker->instances, parent, levels.items[i].name, record->name,
                            levels.items[i].kind);
        INSTANCE(scope, adopted)->adopted_depth = record->depth;
        scope_release(tracker->instances, parent);
    }
    set_adopted(tracker, thread, adopted);
}

void scopes_abandon(struct tracker *tracker, struct thread_state *thread)
{
    scopes_end_due(tracker, thread, INT64_MAX);
    rebuild(tracker, thread, 0, NULL, 0);
    scope_release(tracker->instances, thread->adopted);
    VECTOR_FREE(&thread->scopes);
}
