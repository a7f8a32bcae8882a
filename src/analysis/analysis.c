#include "analysis/analysis.h"

#include "base/spelling.h"

enum { EVENT_KINDS = 32 };

struct running_fold {
    const struct fold *fold;
    void *state;
};

struct listener {
    void (*add)(void *state, const struct event *event);
    void *state;
};

struct analysis_folds {
    VECTOR(struct running_fold) running;
    VECTOR(struct listener) listeners[EVENT_KINDS];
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
    for (size_t i = folds->running.count; i-- > 0;) {
        struct running_fold *running = &folds->running.items[i];
        if (running->fold->close)
            running->fold->close(running->state);
        free(running->state);
    }
    VECTOR_FREE(&folds->running);
    for (unsigned kind = 0; kind < EVENT_KINDS; kind++)
        VECTOR_FREE(&folds->listeners[kind]);
    free(folds);
    free(analysis);
}

void *analysis_require(struct analysis *analysis, const struct fold *fold)
{
    struct analysis_folds *folds = analysis->folds;
    VECTOR_EACH (running, &folds->running)
        if (running->fold == fold)
            return running->state;
    void *state = memory_zeroed(1, GREATER(fold->size, 1));
    if (fold->open)
        fold->open(state, analysis);
    VECTOR_PUSH(&folds->running, (struct running_fold){fold, state});
    for (unsigned kind = 0; kind < EVENT_KINDS; kind++)
        if (fold->add && fold->events & EVENT_BIT(kind))
            VECTOR_PUSH(&folds->listeners[kind], (struct listener){fold->add, state});
    return state;
}

void analysis_add(struct analysis *analysis, const struct event *event)
{
    VECTOR_EACH (listener, &analysis->folds->listeners[event->kind])
        listener->add(listener->state, event);
}

void analysis_finish(struct analysis *analysis)
{
    /* A tape that was exported with a filter is as partial as a timeline that is read with it. */
    analysis->options.matched |= timeline_property(analysis->timeline, "match") != NULL;
    analysis->options.sliced |= timeline_property(analysis->timeline, "slice") != NULL;
    VECTOR_EACH (running, &analysis->folds->running)
        if (running->fold->finish)
            running->fold->finish(running->state);
}

void analysis_run(struct analysis *analysis)
{
    struct event event;
    while (timeline_next(analysis->timeline, &event) == TIMELINE_EVENT)
        analysis_add(analysis, &event);
    analysis_finish(analysis);
}

struct table *analysis_table(struct analysis *analysis, const struct view *view)
{
    return view->table(analysis_require(analysis, view->fold), analysis);
}
