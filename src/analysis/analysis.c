#include "analysis/analysis.h"

#include "base/spelling.h"
#include "base/workers.h"

#include <assert.h>

/* A batch passes through the lags, a step for each that is read. */
enum { LAGS = TIMELINE_BATCHES_KEPT };

struct running_fold {
    struct task task;
    const struct fold *fold;
    void *state;
    size_t lag; /* one more than that of any annotating fold that it requires */
    struct annotated_batch *annotated; /* the task's */
    struct buffer *column;             /* likewise */
    struct buffer columns[LAGS];
    uint32_t part;
};

struct analysis_folds {
    VECTOR(struct running_fold *) running; /* each after those that it requires */
    VECTOR(struct running_fold *) slowest_first;
    size_t *least_lag; /* of the fold that is opening */
    size_t caller_lag;
    struct annotated_batch batches[LAGS]; /* a ring */
    size_t turn;
    const struct batch_event *next_event, *events_end;
};

const struct view *view_find(const char *name, size_t length, struct error *error)
{
    struct spelling spelling = spelling_begin(name, length);
    for (const struct view *const *view = views; *view; view++) {
        if (strlen((*view)->name) == length && strncasecmp((*view)->name, name, length) == 0)
            return *view;
        spelling_consider(&spelling, (*view)->name);
    }
    if (spelling.nearest)
        error_set(error, "unknown view '%.*s'; did you mean '%s'?", (int)length, name,
                  spelling.nearest);
    else
        error_set(error, "unknown view '%.*s'; 'gputape report --help' lists them", (int)length,
                  name);
    return NULL;
}

struct analysis *analysis_open(struct timeline *timeline, const struct analysis_options *options)
{
    struct analysis *analysis = NEW(struct analysis);
    analysis->timeline = timeline;
    analysis->folds = NEW(struct analysis_folds);
    if (options)
        analysis->options = *options;
    return analysis;
}

void analysis_close(struct analysis *analysis)
{
    if (!analysis)
        return;
    struct analysis_folds *folds = analysis->folds;
    VECTOR_EACH (running, &folds->running)
        task_cancel(timeline_workers(analysis->timeline), &(*running)->task);
    for (size_t i = folds->running.count; i-- > 0;) {
        struct running_fold *running = folds->running.items[i];
        if (running->fold->close)
            running->fold->close(running->state);
        for (size_t lag = 0; lag < LAGS; lag++)
            VECTOR_FREE(&running->columns[lag]);
        free(running->state);
        free(running);
    }
    VECTOR_FREE(&folds->running);
    VECTOR_FREE(&folds->slowest_first);
    free(folds);
    free(analysis);
}

static void add_events(const struct fold *fold, void *state, const struct batch *batch)
{
    bool wants_all = fold->events & (EVENT_BIT(EVENT_OPERATION) | EVENT_BIT(EVENT_CALL));
    const struct batch_event *entries = wants_all ? batch->events : batch->asides;
    for (size_t i = 0; i < (wants_all ? batch->event_count : batch->aside_count); i++) {
        if (fold->events & EVENT_BIT(entries[i].kind)) {
            struct event event = event_of(&entries[i]);
            fold->add_event(state, &event);
        }
    }
}

static void take_batch(struct task *task)
{
    struct running_fold *running = CONTAINER_OF(task, struct running_fold, task);
    const struct fold *fold = running->fold;
    const struct batch *batch = running->annotated->batch;
    if (running->part != batch->part && fold->end_part)
        fold->end_part(running->state);
    running->part = batch->part;
    if (fold->annotate) {
        VECTOR_RESERVE(running->column, (batch->operation_count + 1) * fold->column_size);
        fold->annotate(running->state, running->annotated, running->column->items);
    } else if (fold->add) {
        fold->add(running->state, running->annotated);
    } else {
        add_events(fold, running->state, batch);
    }
}

static struct running_fold *start_fold(struct analysis *analysis, const struct fold *fold)
{
    struct analysis_folds *folds = analysis->folds;
    struct running_fold *running = NEW(struct running_fold);
    assert(!folds->turn);
    running->task.run = take_batch;
    running->fold = fold;
    /* With room after it, so that no two folds write to one line of the cache. */
    running->state = memory_zeroed(1, fold->size + 2 * CACHE_LINE_BYTES);
    size_t *outer_lag = folds->least_lag;
    folds->least_lag = &running->lag;
    if (fold->open)
        fold->open(running->state, analysis);
    folds->least_lag = outer_lag;
    assert(running->lag < LAGS);
    folds->caller_lag = GREATER(folds->caller_lag, running->lag);
    VECTOR_PUSH(&folds->running, running);
    if (fold->add || fold->add_event || fold->annotate)
        VECTOR_PUSH(&folds->slowest_first, running);
    return running;
}

void *analysis_require(struct analysis *analysis, const struct fold *fold)
{
    struct analysis_folds *folds = analysis->folds;
    struct running_fold *found = NULL;
    VECTOR_EACH (running, &folds->running)
        if ((*running)->fold == fold)
            found = *running;
    found = found ? found : start_fold(analysis, fold);
    if (folds->least_lag)
        *folds->least_lag = GREATER(*folds->least_lag, found->lag + (fold->annotate != NULL));
    return found->state;
}

void analysis_allow_parts(struct analysis *analysis)
{
    VECTOR_EACH (running, &analysis->folds->running)
        if (!(*running)->fold->takes_parts)
            return;
    timeline_read_apart(analysis->timeline);
}

void analysis_wait(struct analysis *analysis)
{
    VECTOR_EACH (running, &analysis->folds->slowest_first)
        task_wait(timeline_workers(analysis->timeline), &(*running)->task);
}

static size_t place_at_lag(const struct analysis_folds *folds, size_t lag)
{
    return (folds->turn + LAGS - lag) % LAGS;
}

static int compare_costs(const void *left, const void *right)
{
    return COMPARE((*(struct running_fold *const *)right)->task.took_ns,
                   (*(struct running_fold *const *)left)->task.took_ns);
}

/* The slowest go first, so that no core is left waiting for one of those. */
static void start_tasks(struct analysis *analysis)
{
    struct analysis_folds *folds = analysis->folds;
    VECTOR_SORT(&folds->slowest_first, compare_costs);
    VECTOR_EACH (each, &folds->slowest_first) {
        struct running_fold *running = *each;
        size_t place = place_at_lag(folds, running->lag);
        running->annotated = &folds->batches[place];
        running->column = &running->columns[place];
        if (running->annotated->batch)
            task_start(timeline_workers(analysis->timeline), &running->task);
    }
}

enum timeline_step analysis_read(struct analysis *analysis, const struct batch **batch)
{
    struct analysis_folds *folds = analysis->folds;
    for (;;) {
        analysis_wait(analysis);
        enum timeline_step step = timeline_read(analysis->timeline, batch);
        folds->batches[++folds->turn % LAGS] = (struct annotated_batch){*batch};
        VECTOR_EACH (running, &folds->running)
            if ((*running)->fold->pause)
                (*running)->fold->pause((*running)->state);
        start_tasks(analysis);
        if ((*batch = folds->batches[place_at_lag(folds, folds->caller_lag)].batch))
            return TIMELINE_BATCH;
        bool is_empty = true;
        for (size_t lag = 0; lag < folds->caller_lag; lag++)
            is_empty &= !folds->batches[place_at_lag(folds, lag)].batch;
        if (is_empty)
            return step;
    }
}

const struct batch *analysis_next_batch(struct analysis *analysis)
{
    const struct batch *batch;
    analysis_read(analysis, &batch);
    return batch;
}

bool analysis_next_event(struct analysis *analysis, struct event *event)
{
    struct analysis_folds *folds = analysis->folds;
    while (folds->next_event == folds->events_end) {
        const struct batch *batch = analysis_next_batch(analysis);
        if (!batch)
            return false;
        if (batch->event_count)
            folds->events_end = (folds->next_event = batch->events) + batch->event_count;
    }
    *event = event_of(folds->next_event++);
    return true;
}

void analysis_finish(struct analysis *analysis)
{
    analysis_wait(analysis);
    /* A tape that was exported with a filter is as partial as a timeline that is read with it. */
    analysis->options.matched |= timeline_property(analysis->timeline, "match") != NULL;
    analysis->options.sliced |= timeline_property(analysis->timeline, "slice") != NULL;
    VECTOR_EACH (running, &analysis->folds->running)
        if ((*running)->fold->end_part)
            (*running)->fold->end_part((*running)->state);
    VECTOR_EACH (running, &analysis->folds->running)
        if ((*running)->fold->finish)
            (*running)->fold->finish((*running)->state);
}

void analysis_run(struct analysis *analysis)
{
    analysis_allow_parts(analysis);
    while (analysis_next_batch(analysis))
        continue;
    analysis_finish(analysis);
}

struct table *analysis_table(struct analysis *analysis, const struct view *view)
{
    analysis_wait(analysis);
    return view->table(analysis_require(analysis, view->fold), analysis);
}
