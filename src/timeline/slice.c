#include "timeline/slice.h"

#include "format/host_sample.h"

#include <string.h>

static bool holds(const struct slice *slice, int64_t time_ns)
{
    return time_ns >= slice->from_ns && time_ns < slice->to_ns;
}

static void forget_withheld(struct slice *slice, const struct scope *scope)
{
    struct ordered *items = slice->withheld.items;
    for (size_t i = slice->withheld.count; i > 0; i--) {
        if (items[i - 1].subject == scope) {
            VECTOR_PUSH(&slice->releases, scope);
            memmove(items + i - 1, items + i, (slice->withheld.count-- - i) * sizeof *items);
            return;
        }
    }
}

static void release_withheld(struct slice *slice, struct ordered_list *kept)
{
    VECTOR_EACH (event, &slice->withheld) {
        INSTANCE(scope, event->subject)->withheld = false;
        VECTOR_PUSH(&slice->releases, event->subject);
        VECTOR_PUSH(kept, *event);
    }
    slice->withheld.count = 0;
}

/* A call's dependencies are told as it ends, and go with it. */
static bool is_of_a_call_within(const struct slice *slice, const struct moment *moment)
{
    const struct dependency_record *dependency = RECORD_AS(dependency, moment->record);
    return moment->record->kind == RECORD_dependency && dependency->time >= slice->from_ns &&
           dependency->since < slice->to_ns;
}

/* A process's start-up is told late. */
static bool is_sample_of_earlier(const struct slice *slice, const struct moment *moment)
{
    return moment->record->kind == RECORD_host_sample &&
           host_span_of(RECORD_AS(host_sample, moment->record)).end_ns < slice->from_ns;
}

static bool wants(struct slice *slice, const struct ordered *event)
{
    const struct call *call = event->subject;
    bool is_inside = holds(slice, event->time_ns);
    switch (event->arrival & TAG_KIND) {
    case EVENT_SCOPE_BEGIN:
        INSTANCE(scope, event->subject)->withheld = !is_inside;
        if (event->time_ns < slice->from_ns) {
            VECTOR_PUSH(&slice->holds, event->subject);
            VECTOR_PUSH(&slice->withheld, *event);
        }
        return is_inside;
    case EVENT_SCOPE_END:
        if (!INSTANCE(scope, event->subject)->withheld)
            return true;
        forget_withheld(slice, event->subject);
        return false;
    case EVENT_CALL:
        return event->time_ns >= slice->from_ns && call->start_ns < slice->to_ns;
    case EVENT_UNFINISHED:
        return holds(slice, call->start_ns);
    case EVENT_OPERATION:
        return is_inside && (!slice->matcher || matcher_keeps(slice->matcher, event->subject));
    default:
        return is_inside ? !is_sample_of_earlier(slice, event->subject)
                         : is_of_a_call_within(slice, event->subject);
    }
}

void slice_select(struct slice *slice, const struct ordered *event, struct ordered_list *kept)
{
    if (UNLIKELY(slice->withheld.count) && event->time_ns >= slice->from_ns)
        release_withheld(slice, kept);
    if (wants(slice, event))
        VECTOR_PUSH(kept, *event);
}

void slice_settle_holds(struct slice *slice, struct scope_list *releases)
{
    VECTOR_EACH (scope, &slice->holds)
        scope_hold(*scope);
    VECTOR_EACH (scope, &slice->releases)
        VECTOR_PUSH(releases, *scope);
    slice->holds.count = slice->releases.count = 0;
}

void slice_free(struct slice *slice)
{
    matcher_close(slice->matcher);
    VECTOR_FREE(&slice->withheld);
    VECTOR_FREE(&slice->holds);
    VECTOR_FREE(&slice->releases);
}
