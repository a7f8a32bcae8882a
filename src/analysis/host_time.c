#include "analysis/host_time.h"

#include "analysis/busy_history.h"
#include "analysis/histogram.h"
#include "format/host_sample.h"
#include "print/short_name.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_GENERATIONS = 16, MOST_SOUGHT = 2048, TITLE_WIDTH = 32 };

struct host_process {
    struct busy_history busy;
    const struct process *parent;
    bool has_sought_parent, has_work, is_worker;
    const struct name *main_name; /* of its first thread */
};

struct host_fold {
    struct host_time time;
    const struct timeline *timeline;
    VECTOR(struct host_process) processes; /* by index */
    struct dictionary entries, titles;
    struct arena arena;
    struct buffer title;
    size_t working_count;
};

const char *host_state_phrase(enum host_state state)
{
    static const char *const phrases[] = {"(running)", "(waiting for a processor)",
                                          "(waiting for the GIL)", "(blocked)"};
    return phrases[state];
}

void host_sums_add(struct host_sums *sums, const struct host_sums *more)
{
    sums->total_ns = sum_bounded(sums->total_ns, more->total_ns);
    for (size_t state = 0; state < HOST_STATE_COUNT; state++)
        sums->ns[state] = sum_bounded(sums->ns[state], more->ns[state]);
    sums->gpu_idle_ns = sum_bounded(sums->gpu_idle_ns, more->gpu_idle_ns);
    sums->samples += more->samples;
    sums->flags |= more->flags;
}

/* ---- Summing ---- */

static bool is_called_worker(const struct process *process)
{
    return property_find(process->properties, "role");
}

/* A worker that was started through a shell has no parent in the tape, but has its employer's rank.
 */
static const struct process *seek_parent(const struct timeline *timeline,
                                         const struct process *process)
{
    const struct process *alike = NULL;
    uint32_t last =
        LESSER(timeline_count(timeline, FIELD_PROCESS), process->index + MOST_SOUGHT / 8);
    for (uint32_t index = last; index && last - index < MOST_SOUGHT; index--) {
        const struct process *other = timeline_process(timeline, index);
        if (other == process || other->tape != process->tape ||
            other->recording != process->recording)
            continue;
        if (other->pid == process->parent_pid)
            return other;
        if (!alike && other->rank == process->rank && !is_called_worker(other))
            alike = other;
    }
    return is_called_worker(process) ? alike : NULL;
}

static const struct process *parent_of(struct host_fold *fold, const struct process *process)
{
    struct host_process *known = VECTOR_AT(&fold->processes, process->index);
    if (!known->has_sought_parent)
        known->parent = seek_parent(fold->timeline, process);
    known->has_sought_parent = true;
    return known->parent;
}

/* Its own, or if it has had no GPU work that of the process that it works for. */
static struct busy_history *history_for(struct host_fold *fold, const struct process *process)
{
    for (int generation = 0; generation < MOST_GENERATIONS; generation++) {
        const struct process *parent = VECTOR_AT(&fold->processes, process->index)->busy.began
                                           ? NULL
                                           : parent_of(fold, process);
        if (!parent)
            break;
        process = parent;
    }
    return &VECTOR_AT(&fold->processes, process->index)->busy;
}

static void add_sample(struct host_fold *fold, const struct moment *moment)
{
    const struct timeline *timeline = fold->timeline;
    const struct host_sample_record *sample = RECORD_AS(host_sample, moment->record);
    const struct thread *thread =
        sample->thread ? timeline_thread(timeline, sample->thread) : moment->thread;
    if (!thread || !sample->period_ns)
        return;
    struct host_span span = host_span_of(sample);
    uint32_t key[] = {thread->index,  sample->stack,        sample->native,
                      sample->holder, sample->holder_stack, host_span_state(span) == HOST_BLOCKED};
    struct dictionary_entry *known = dictionary_enter(&fold->entries, key, sizeof key);
    struct host_entry *entry = known->value;
    if (!entry) {
        entry = known->value = ARENA_NEW(&fold->arena, struct host_entry);
        *entry = (struct host_entry){thread, timeline_thread(timeline, sample->holder),
                                     timeline_stack(timeline, sample->stack),
                                     timeline_stack(timeline, sample->native),
                                     timeline_stack(timeline, sample->holder_stack)};
        VECTOR_PUSH(&fold->time.entries, entry);
        fold->time.has_stacks |= entry->stack != NULL;
    }
    int64_t busy_ns =
        busy_history_between(history_for(fold, thread->process), span.start_ns, span.end_ns);
    host_sums_add(&entry->sums,
                  &(struct host_sums){sample->period_ns,
                                      {span.cpu_ns, span.queued_ns, span.gil_ns, span.blocked_ns},
                                      sample->period_ns - busy_ns,
                                      1,
                                      sample->flags});
}

static HOT_LOOP void add(void *state, const struct annotated_batch *annotated)
{
    struct host_fold *fold = state;
    const struct batch *batch = annotated->batch;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++) {
            const struct operation *operation = batch_operation(batch, i);
            if (operation_is_busy(operation))
                busy_history_add(
                    &VECTOR_AT(&fold->processes, operation->queue->process->index)->busy,
                    operation->start_ns, operation->end_ns);
        }
        if (walk.aside && moment_record_of(walk.aside, RECORD_host_sample))
            add_sample(fold, walk.aside->moment);
    }
}

static void end_part(void *state)
{
    struct host_fold *fold = state;
    VECTOR_EACH (process, &fold->processes) {
        process->has_work |= process->busy.began;
        VECTOR_FREE(&process->busy.notes);
        process->busy = (struct busy_history){0};
    }
}

/* ---- Titles ---- */

static bool is_first_thread(const struct thread *thread)
{
    return thread->tid == thread->process->pid;
}

/* The outermost function that is the thread's own. */
static const struct frame *entry_point(const struct host_time *time, const struct stack *stack)
{
    const struct frame *found = NULL;
    for (; stack; stack = stack->parent)
        if (stack->frame->line && !own_code_is_plumbing(time->own_code, stack->frame))
            found = stack->frame;
    return found;
}

const char *host_time_title(struct host_time *time, const struct thread *thread,
                            const struct stack *stack)
{
    struct host_fold *fold = CONTAINER_OF(time, struct host_fold, time);
    const struct host_process *process = &fold->processes.items[thread->process->index];
    const struct name *name = property_find(thread->properties, "name");
    struct buffer *title = &fold->title;
    title->count = 0;
    if (fold->working_count > 1 && thread->process->rank >= 0)
        buffer_printf(title, "rank %d ", thread->process->rank);
    else if (fold->working_count > 1 && !process->is_worker)
        buffer_printf(title, "pid %u ", thread->process->pid);
    if (process->is_worker)
        buffer_append_text(title, is_first_thread(thread) ? "worker" : "worker's ");
    /* A thread that was given no name has its maker's. */
    bool is_named = name && name->length && name != process->main_name &&
                    strncmp(name->text, "python", strlen("python")) != 0;
    const struct frame *entry = is_named ? NULL : entry_point(time, stack);
    if (is_first_thread(thread))
        buffer_append_text(title, process->is_worker ? "" : "main");
    else if (is_named)
        buffer_append_text(title, name->text);
    else if (entry)
        short_name_append(title, entry->function->text, entry->function->length, TITLE_WIDTH);
    else
        buffer_append_text(title, "unnamed");
    return dictionary_enter(&fold->titles, buffer_text(title), title->count)->key;
}

static void finish(void *state)
{
    struct host_fold *fold = state;
    const struct timeline *timeline = fold->timeline;
    uint32_t count = timeline_count(timeline, FIELD_PROCESS);
    (void)VECTOR_AT(&fold->processes, count);
    for (uint32_t index = 1; index <= count; index++) {
        const struct process *process = timeline_process(timeline, index);
        const struct process *parent = parent_of(fold, process);
        struct host_process *known = &fold->processes.items[index];
        known->is_worker =
            is_called_worker(process) ||
            (!known->has_work && parent && fold->processes.items[parent->index].has_work);
        fold->working_count += !known->is_worker;
        fold->time.has_gpu_work |= known->has_work;
    }
    for (uint32_t index = 1; index <= timeline_count(timeline, FIELD_THREAD); index++) {
        const struct thread *thread = timeline_thread(timeline, index);
        const struct name *name = property_find(thread->properties, "name");
        if (name && is_first_thread(thread))
            fold->processes.items[thread->process->index].main_name = name;
    }
    VECTOR_EACH (entry, &fold->time.entries)
        (*entry)->title = host_time_title(&fold->time, (*entry)->thread, (*entry)->stack);
}

bool host_entry_is_idle(const struct host_time *time, const struct host_entry *entry)
{
    const struct host_fold *fold = CONTAINER_OF(time, struct host_fold, time);
    const struct thread *thread = entry->thread;
    const struct frame *frame = entry->stack ? entry->stack->frame : NULL;
    if (!(entry->sums.flags & SAMPLE_PROFILED) || entry->sums.flags & SAMPLE_IN_FILE ||
        entry->sums.ns[HOST_BLOCKED] < entry->sums.total_ns / 2 ||
        (is_first_thread(thread) && !fold->processes.items[thread->process->index].is_worker))
        return false;
    return !frame || frame->language == LANGUAGE_NATIVE ||
           own_code_is_plumbing(time->own_code, frame);
}

/* ---- The tree ---- */

static struct call_node *node_of(struct call_tree *tree, struct call_node *thread,
                                 const struct stack *stack)
{
    if (!stack)
        return thread;
    const struct frame *frame = stack->frame;
    return call_tree_child(tree, node_of(tree, thread, stack->parent),
                           &(struct call_node){.kind = NODE_FRAME,
                                               .key = frame->index,
                                               .name = frame->function->text,
                                               .name_length = frame->function->length,
                                               .frame = frame});
}

void host_time_tree(const struct host_time *time, bool with_idle, struct call_tree *tree)
{
    struct map keys = {0};
    VECTOR_EACH (each, &time->entries) {
        const struct host_entry *entry = *each;
        if (!with_idle && host_entry_is_idle(time, entry))
            continue;
        if (!map_get(&keys, (uintptr_t)entry->title))
            map_put(&keys, (uintptr_t)entry->title, (void *)(keys.count + 1));
        struct call_node thread = {.kind = NODE_SCOPE,
                                   .key =
                                       (uint32_t)(uintptr_t)map_get(&keys, (uintptr_t)entry->title),
                                   .name = entry->title,
                                   .name_length = strlen(entry->title)};
        struct call_node *node = node_of(tree, call_tree_child(tree, &tree->root, &thread),
                                         entry->native ? entry->native : entry->stack);
        uint64_t uncounted = entry->sums.samples;
        for (enum host_state state = 0; state < HOST_STATE_COUNT; state++) {
            if (!entry->sums.ns[state])
                continue;
            const char *phrase = host_state_phrase(state);
            struct call_node *leaf =
                call_tree_child(tree, node,
                                &(struct call_node){.kind = NODE_OPERATION,
                                                    .key = state,
                                                    .name = phrase,
                                                    .name_length = strlen(phrase)});
            leaf->total_ns = sum_bounded(leaf->total_ns, entry->sums.ns[state]);
            leaf->operations += uncounted;
            uncounted = 0;
        }
    }
    map_free(&keys);
    call_tree_sum_up(tree);
}

static void open_fold(void *state, struct analysis *analysis)
{
    struct host_fold *fold = state;
    fold->timeline = analysis->timeline;
    fold->time.own_code = analysis_require(analysis, &own_code_fold);
}

static void close_fold(void *state)
{
    struct host_fold *fold = state;
    end_part(fold);
    VECTOR_FREE(&fold->time.entries);
    VECTOR_FREE(&fold->processes);
    VECTOR_FREE(&fold->title);
    dictionary_free(&fold->entries);
    dictionary_free(&fold->titles);
    arena_free(&fold->arena);
}

const struct fold host_time_fold = {
    .size = sizeof(struct host_fold),
    .open = open_fold,
    .add = add,
    .takes_parts = true,
    .end_part = end_part,
    .finish = finish,
    .close = close_fold,
};
