/* Where the host's threads spent their time, by innermost line. */
#include "analysis/histogram.h"
#include "analysis/host_time.h"
#include "format/host_sample.h"
#include "format/module_roles.h"
#include "print/units.h"

#include <string.h>

/* Of the several that a row has, it shows the one with the most time. */
enum detail { DETAIL_OWN_LINE, DETAIL_NATIVE, DETAIL_HOLDER, DETAIL_THREAD, DETAIL_COUNT };

struct host_row {
    const char *title;
    const struct frame *frame;
    struct host_sums sums;
    int64_t idle_ns; /* as a helper that waits for work */
    size_t thread_count;
    struct {
        const struct host_entry *entry;
        int64_t ns;
    } main[DETAIL_COUNT];
};

struct grouping {
    struct host_time *time;
    struct dictionary by_key, details;
    VECTOR(struct host_row *) rows;
    struct arena arena;
};

static bool is_language_library(const struct frame *frame)
{
    return module_role_of(frame->path->text) == MODULE_LIBC ||
           library_name_begins(frame->path->text, "libstdc++");
}

/* Of native frames, the innermost that has a line, or else that is more than malloc or a lock. */
static const struct frame *innermost_line(const struct stack *stack)
{
    for (const struct stack *at = stack; at; at = at->parent)
        if (at->frame->line || at->frame->language == LANGUAGE_PYTHON)
            return at->frame;
    for (const struct stack *at = stack; at; at = at->parent)
        if (!is_language_library(at->frame))
            return at->frame;
    return stack ? stack->frame : NULL;
}

static const struct frame *native_leaf(const struct host_entry *entry)
{
    return entry->native && entry->native->frame != innermost_line(entry->stack)
               ? entry->native->frame
               : NULL;
}

/* Returns whether the row had no such detail yet. */
static bool weigh(struct grouping *grouping, struct host_row *row, enum detail detail,
                  const void *which, const struct host_entry *entry)
{
    if (!which)
        return false;
    uintptr_t key[] = {(uintptr_t)row, detail, (uintptr_t)which};
    struct dictionary_entry *known = dictionary_enter(&grouping->details, key, sizeof key);
    bool is_new = !known->value;
    int64_t ns = sum_bounded((intptr_t)known->value, entry->sums.total_ns);
    known->value = (void *)(intptr_t)ns;
    if (ns > row->main[detail].ns) {
        row->main[detail].entry = entry;
        row->main[detail].ns = ns;
    }
    return is_new;
}

static const void *holder_key(const struct host_time *time, const struct host_entry *entry)
{
    const struct frame *line = own_code_frame(time->own_code, entry->holder_stack);
    return line ? (const void *)line : entry->holder;
}

static void group(struct grouping *grouping, const struct host_entry *entry)
{
    const struct frame *frame = innermost_line(entry->stack);
    uintptr_t key[] = {(uintptr_t)entry->title, (uintptr_t)frame};
    struct dictionary_entry *known = dictionary_enter(&grouping->by_key, key, sizeof key);
    struct host_row *row = known->value;
    if (!row) {
        row = known->value = ARENA_NEW(&grouping->arena, struct host_row);
        *row = (struct host_row){entry->title, frame};
        VECTOR_PUSH(&grouping->rows, row);
    }
    host_sums_add(&row->sums, &entry->sums);
    if (host_entry_is_idle(grouping->time, entry))
        row->idle_ns = sum_bounded(row->idle_ns, entry->sums.total_ns);
    const struct frame *native = native_leaf(entry);
    weigh(grouping, row, DETAIL_OWN_LINE, own_code_frame(grouping->time->own_code, entry->stack),
          entry);
    weigh(grouping, row, DETAIL_NATIVE, native ? native->function : NULL, entry);
    weigh(grouping, row, DETAIL_HOLDER, holder_key(grouping->time, entry), entry);
    row->thread_count += weigh(grouping, row, DETAIL_THREAD, entry->thread, entry);
}

enum {
    TOTAL,
    ON_CPU,
    CPU_WAIT,
    GIL_WAIT,
    BLOCKED,
    GPU_IDLE,
    THREAD,
    FUNCTION,
    LINE,
    CALLED_FROM,
    NATIVE,
    HOLDER_SHOWN,
    SOURCE,
    OWN_LINE,
    HOLDER,
    HOLDER_LINE,
    THREADS,
    PID,
    TID,
    SAMPLES,
};

static const struct column columns[] = {
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION},
    [ON_CPU] = {"on_cpu_ns", "running", COLUMN_DURATION},
    [CPU_WAIT] = {"cpu_wait_ns", "CPU wait", COLUMN_DURATION, 3},
    [GIL_WAIT] = {"gil_wait_ns", "GIL wait", COLUMN_DURATION, 2},
    [BLOCKED] = {"blocked_ns", NULL, COLUMN_DURATION},
    [GPU_IDLE] = {"gpu_idle_ns", "GPU idle", COLUMN_DURATION, 1},
    [THREAD] = {"thread", "thread", COLUMN_TEXT},
    [FUNCTION] = {"function", "function", COLUMN_KERNEL},
    [LINE] = {"line", "line", COLUMN_PATH},
    [CALLED_FROM] = {NULL, "called from", COLUMN_PATH, 5},
    [NATIVE] = {"native_function", "native", COLUMN_KERNEL, 6},
    [HOLDER_SHOWN] = {NULL, "GIL held at", COLUMN_PATH, 4},
    [SOURCE] = {"source", NULL, COLUMN_TEXT},
    [OWN_LINE] = {"own_line", NULL, COLUMN_PATH},
    [HOLDER] = {"gil_holder", NULL, COLUMN_TEXT},
    [HOLDER_LINE] = {"gil_holder_line", NULL, COLUMN_PATH},
    [THREADS] = {"threads", NULL, COLUMN_COUNT},
    [PID] = {"pid", NULL, COLUMN_ID},
    [TID] = {"tid", NULL, COLUMN_ID},
    [SAMPLES] = {"samples", NULL, COLUMN_COUNT},
};

static void set_details(struct row *row, struct host_time *time, const struct host_row *found)
{
    const struct host_entry *entry;
    if ((entry = found->main[DETAIL_OWN_LINE].entry)) {
        const struct frame *own = own_code_frame(time->own_code, entry->stack);
        row_set_place(row, OWN_LINE, own);
        if (own->file != found->frame->file || own->line != found->frame->line)
            row_set_place(row, CALLED_FROM, own);
    }
    /* A native function that fills little of the line would mislead. */
    if ((entry = found->main[DETAIL_NATIVE].entry) &&
        found->main[DETAIL_NATIVE].ns > found->sums.total_ns / 4)
        row_set_function(row, NATIVE, native_leaf(entry));
    if ((entry = found->main[DETAIL_HOLDER].entry)) {
        const struct frame *line = own_code_frame(time->own_code, entry->holder_stack);
        if (entry->holder)
            row_set_text(row, HOLDER, host_time_title(time, entry->holder, entry->holder_stack));
        row_set_place(row, HOLDER_LINE, line);
        if (found->sums.ns[HOST_GIL] > found->sums.total_ns / 10)
            row_set_place(row, HOLDER_SHOWN, line);
    }
    row_set_integer(row, THREADS, (int64_t)found->thread_count);
    if (found->thread_count == 1) {
        const struct thread *thread = found->main[DETAIL_THREAD].entry->thread;
        row_set_integer(row, PID, thread->process->pid);
        row_set_integer(row, TID, (int64_t)thread->tid);
    }
}

static void add_row(struct table *table, struct host_time *time, const struct host_row *found,
                    uint32_t flags)
{
    struct row *row = table_add_row(table);
    const struct host_sums *sums = &found->sums;
    /* Neither a helper's waits nor time with no stack tell anything. A note counts the second. */
    row->minor = found->idle_ns > sums->total_ns / 2 || (!found->frame && time->has_stacks);
    row_set_integer(row, TOTAL, sums->total_ns);
    row_set_integer(row, ON_CPU, sums->ns[HOST_RUNNING]);
    row_set_integer(row, BLOCKED, sums->ns[HOST_BLOCKED]);
    if (flags & SAMPLE_KNOWS_QUEUE)
        row_set_integer(row, CPU_WAIT, sums->ns[HOST_QUEUED]);
    if (flags & SAMPLE_KNOWS_GIL)
        row_set_integer(row, GIL_WAIT, sums->ns[HOST_GIL]);
    if (time->has_gpu_work)
        row_set_integer(row, GPU_IDLE, sums->gpu_idle_ns);
    row_set_integer(row, SAMPLES, (int64_t)sums->samples);
    row_set_text(row, THREAD, found->title);
    row_set_function(row, FUNCTION, found->frame);
    if (found->frame && found->frame->line)
        row_set_place(row, LINE, found->frame);
    row_set_source(row, SOURCE, found->frame);
    set_details(row, time, found);
}

static void add_notes(struct table *table, const struct host_time *time, uint32_t flags)
{
    bool has_python = false;
    int64_t unplaced_ns = 0, running_ns = 0;
    VECTOR_EACH (each, &time->entries) {
        const struct host_entry *entry = *each;
        has_python |= entry->stack && entry->stack->frame->language == LANGUAGE_PYTHON;
        running_ns = sum_bounded(running_ns, entry->sums.ns[HOST_RUNNING]);
        unplaced_ns = sum_bounded(unplaced_ns, entry->stack ? 0 : entry->sums.ns[HOST_RUNNING]);
    }
    if (!time->entries.count)
        table_add_note(table, NOTE_INFO,
                       "No thread was sampled. 'gputape record' samples all, unless it is given "
                       "--samples off.");
    else if (!(flags & SAMPLE_PROFILED))
        table_add_note(table, NOTE_INFO,
                       "This older tape has only launching threads, and only while they launched "
                       "nothing. Record again for the rest.");
    else if (!(flags & SAMPLE_KNOWS_QUEUE))
        table_add_note(table, NOTE_INFO,
                       "This system does not tell waiting for a processor from running.");
    if (flags & SAMPLE_PROFILED && has_python && !(flags & SAMPLE_KNOWS_GIL))
        table_add_note(table, NOTE_INFO,
                       "This system does not show what a thread waits for, so waiting for the GIL "
                       "counts as blocked.");
    if (flags & SAMPLE_PROFILED && time->has_stacks && unplaced_ns > running_ns / 10)
        table_add_note(table, NOTE_INFO,
                       "%s of running has no stack. Native code gets none in short bursts, under "
                       "--light, or where the system refuses perf_event_open.",
                       duration_text(unplaced_ns).text);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    (void)analysis;
    struct grouping grouping = {state};
    struct table *table = table_new("Host threads by line", columns, COUNT_OF(columns));
    table->row_limit = 20;
    uint32_t flags = 0;
    VECTOR_EACH (entry, &grouping.time->entries) {
        group(&grouping, *entry);
        flags |= (*entry)->sums.flags;
    }
    VECTOR_EACH (row, &grouping.rows)
        add_row(table, grouping.time, *row, flags);
    table_sort(table, TOTAL);
    add_notes(table, grouping.time, flags);
    dictionary_free(&grouping.by_key);
    dictionary_free(&grouping.details);
    VECTOR_FREE(&grouping.rows);
    arena_free(&grouping.arena);
    return table;
}

const struct view view_host = {
    .name = "host",
    .summary = "what the host's threads did, by line",
    .order = 75,
    .presence = VIEW_ON_REQUEST,
    .fold = &host_time_fold,
    .table = make_table,
};
