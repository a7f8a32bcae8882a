#include "collect/flight/sentry.h"

#include "base/macros.h"
#include "collect/flight/alarms.h"
#include "collect/flight/pace.h"
#include "collect/flight/save_budget.h"
#include "collect/flight/stalls.h"
#include "collect/flight/totals.h"
#include "collect/flight/wording.h"
#include "format/segment_files.h"
#include "tracker/tracker.h"

#define CHECK_EVERY_NS (50 * MILLISECOND_NS)
/* A save waits this long at most, to hold what came after its trigger too. */
#define MAX_AFTERMATH_NS SECOND_NS

struct sentry {
    struct tape_observer observer;
    struct definitions *definitions;
    struct split_tape *tape;
    struct tape_file *file;
    struct stretch keep;
    unsigned triggers;
    int64_t start_ns, now_ns, checked_ns;
    struct pace pace;
    struct totals totals;
    struct stalls stalls;
    struct buffer slow, failure; /* the first trigger of each sort since the last tick */

    struct alarms *alarms; /* NULL without --keep */
    char *tape_name;
    struct save_budget budget;
    struct alarm due; /* while its folder is not NULL */
    int64_t due_since_ns;
};

/* Names are the program's, and must not reach a terminal as they are. */
static void say(const char *text)
{
    char *line = text_format("gputape: %s\n", text);
    for (char *at = line; at[1]; at++)
        *at = (unsigned char)*at < ' ' || *at == '\x7f' ? '?' : *at;
    fputs(line, stderr);
    free(line);
}

static void warn(struct sentry *sentry, const char *text)
{
    say(text);
    uint32_t name = definitions_text(sentry->definitions, text);
    split_tape_append(sentry->tape, RECORD(note, .level = NOTE_WARNING, .text = name), false);
}

static bool may_trigger(const struct sentry *sentry, enum trigger kind)
{
    return sentry->alarms && sentry->triggers & kind && !sentry->failure.count;
}

static void look_for_failure(struct sentry *sentry, const struct record *record,
                             const struct open_call *call)
{
    const struct memory_record *memory = RECORD_AS(memory, record);
    if (record->kind == RECORD_call_end && call->kind == CALL_WAIT && call->flags & CALL_FAILED &&
        may_trigger(sentry, TRIGGER_FAULT)) {
        buffer_printf(&sentry->failure, "fault: %.200s failed",
                      name_text(sentry->definitions, call->begin.name));
        append_stack(&sentry->failure, sentry->definitions, call->begin.stack);
    } else if (record->kind == RECORD_memory && memory->action == MEMORY_FAILED &&
               may_trigger(sentry, TRIGGER_ALLOCATION)) {
        buffer_printf(&sentry->failure, "allocation: %llu bytes could not be had",
                      (unsigned long long)memory->bytes);
        append_stack(&sentry->failure, sentry->definitions, memory->stack);
    }
}

static void observe_record(struct tape_observer *observer, uint32_t thread,
                           const struct record *record, const struct open_call *call)
{
    struct sentry *sentry = CONTAINER_OF(observer, struct sentry, observer);
    if (sentry->stalls.limit_ns)
        stalls_take_record(&sentry->stalls, thread, record, call);
    if (!sentry->alarms)
        return;
    if (record->kind == RECORD_operation)
        totals_add(&sentry->totals, thread, RECORD_AS(operation, record), call);
    else if (sentry->triggers & TRIGGER_SLOW)
        pace_take_record(&sentry->pace, thread, record, &sentry->slow);
    look_for_failure(sentry, record, call);
}

static void observe_scope(struct tape_observer *observer, const struct scope *scope)
{
    struct sentry *sentry = CONTAINER_OF(observer, struct sentry, observer);
    if (sentry->alarms && sentry->triggers & TRIGGER_SLOW)
        pace_take_scope(&sentry->pace, scope, &sentry->slow);
}

static void observe_segment(struct tape_observer *observer, int64_t time_ns)
{
    struct sentry *sentry = CONTAINER_OF(observer, struct sentry, observer);
    totals_write(&sentry->totals, sentry->tape, time_ns);
}

static void observe_sweep(struct tape_observer *observer)
{
    struct sentry *sentry = CONTAINER_OF(observer, struct sentry, observer);
    totals_forget_ids(&sentry->totals);
    pace_forget_ids(&sentry->pace);
}

struct sentry *sentry_open(struct splitter *splitter, const struct record_options *options,
                           const char *first_segment, struct tape_file *file)
{
    struct sentry *sentry = NEW(struct sentry);
    struct definitions *definitions = splitter_definitions(splitter);
    *sentry = (struct sentry){
        .observer = {observe_record, observe_scope, observe_segment, observe_sweep},
        .definitions = definitions,
        .file = file,
        .keep = options->keep,
        .triggers = options->triggers,
        .pace = {definitions, options->step ? text_copy(options->step) : NULL, options->slow_factor,
                 options->slow_by_ns},
        .totals = {definitions, splitter_tracker(splitter)},
        .stalls = {splitter, options->stall_ns},
        .budget = save_budget_of(options->max_saves, options->keep.duration_ns),
    };
    if (first_segment) {
        char *stem =
            text_format("%.*s", (int)segment_file_stem_length(first_segment), first_segment);
        char *slash = strrchr(stem, '/');
        *slash = 0;
        sentry->tape_name = text_format("%s.tape", slash + 1);
        sentry->alarms = alarms_open(stem);
        free(stem);
    }
    return sentry;
}

struct tape_observer *sentry_observer(struct sentry *sentry)
{
    return &sentry->observer;
}

void sentry_watch(struct sentry *sentry, struct split_tape *tape, int64_t start_ns)
{
    sentry->tape = tape;
    sentry->start_ns = start_ns;
}

static void set_for_now(struct sentry *sentry, const char *key, const char *value)
{
    uint32_t key_id = definitions_text(sentry->definitions, key);
    uint32_t value_id = definitions_text(sentry->definitions, value);
    split_tape_append(sentry->tape, RECORD(property, .key = key_id, .value = value_id), false);
}

static void save_due(struct sentry *sentry)
{
    char time[32], *path = path_join(sentry->due.folder, sentry->tape_name);
    snprintf(time, sizeof time, "%lld", (long long)(sentry->due_since_ns - sentry->start_ns));
    set_for_now(sentry, "reason", sentry->due.reason);
    set_for_now(sentry, "trigger_ns", time);
    totals_write(&sentry->totals, sentry->tape, sentry->now_ns);
    struct buffer end = {0};
    split_tape_make_end(sentry->tape, &end);
    tape_file_save(sentry->file, path, end.items, end.count);
    set_for_now(sentry, "reason", "");
    set_for_now(sentry, "trigger_ns", "");

    char *text = text_format("saving %s (%s)", path, sentry->due.reason);
    say(text);
    free(text);
    free(path);
    VECTOR_FREE(&end);
    free(sentry->due.folder);
    free(sentry->due.reason);
    sentry->due = (struct alarm){0};
}

static void warn_of_failure(struct sentry *sentry, int failure)
{
    char *text = text_format("A stretch could not be saved: %s.", strerror(failure));
    warn(sentry, text);
    free(text);
}

/* Of another recorder's alarm, only the words are known. */
static bool tells_of_failure(const char *reason)
{
    return strncmp(reason, "slow:", 5) != 0 && strncmp(reason, "asked:", 6) != 0;
}

static void take_alarm(struct sentry *sentry, bool last)
{
    struct alarm alarm;
    if (sentry->due.folder || !alarms_take(sentry->alarms, last, &alarm))
        return;
    if (alarm.failure)
        warn_of_failure(sentry, alarm.failure);
    if (alarm.failure || !sentry->budget.left) {
        free(alarm.folder);
        free(alarm.reason);
        return;
    }
    sentry->budget.left--;
    sentry->due = alarm;
    sentry->due_since_ns = sentry->now_ns;
    save_budget_hold_off(&sentry->budget, tells_of_failure(alarm.reason), sentry->now_ns);
    uint32_t name = definitions_text(sentry->definitions, alarm.reason);
    split_tape_append(sentry->tape, RECORD(mark, .name = name, .time = sentry->now_ns), false);
}

static void pull_trigger(struct sentry *sentry)
{
    bool is_failure = sentry->failure.count;
    if (!is_failure && !sentry->slow.count)
        return;
    if (save_budget_allows(&sentry->budget, is_failure, sentry->now_ns)) {
        alarms_raise(sentry->alarms, buffer_text(is_failure ? &sentry->failure : &sentry->slow));
        save_budget_hold_off(&sentry->budget, is_failure, sentry->now_ns);
    } else {
        uint32_t name =
            definitions_text(sentry->definitions, "triggers past the rate or count of saves");
        split_tape_append(sentry->tape, RECORD(tally, .name = name, .count = 1), false);
    }
    sentry->failure.count = sentry->slow.count = 0;
}

static void check_stalls(struct sentry *sentry, const struct list *images)
{
    struct buffer lines = {0};
    LIST_EACH (struct image, image, images)
        stalls_check(&sentry->stalls, sentry->tape, image, sentry->now_ns, &lines);
    for (size_t at = 0; at < lines.count; at += strlen(lines.items + at) + 1)
        warn(sentry, lines.items + at);
    if (lines.count && may_trigger(sentry, TRIGGER_STALL))
        buffer_append_text(&sentry->failure, lines.items);
    VECTOR_FREE(&lines);
}

void sentry_tick(struct sentry *sentry, const struct list *images, int64_t now_ns)
{
    sentry->now_ns = now_ns;
    if (sentry->stalls.limit_ns && now_ns - sentry->checked_ns >= CHECK_EVERY_NS) {
        check_stalls(sentry, images);
        sentry->checked_ns = now_ns;
    }
    if (!sentry->alarms)
        return;
    pull_trigger(sentry);
    take_alarm(sentry, false);
    /* A small stretch could soon push out the trigger itself. */
    int64_t aftermath_ns = sentry->keep.duration_ns
                               ? LESSER(sentry->keep.duration_ns / 4, MAX_AFTERMATH_NS)
                               : MAX_AFTERMATH_NS / 4;
    if (sentry->due.folder && now_ns - sentry->due_since_ns >= aftermath_ns)
        save_due(sentry);
    int failure = tape_file_take_save_failure(sentry->file);
    if (failure)
        warn_of_failure(sentry, failure);
}

bool sentry_save(struct sentry *sentry, const char *reason, struct error *error)
{
    if (!sentry || !sentry->alarms)
        return error_set(error, "only a recording with --keep saves stretches; this one keeps all");
    if (!sentry->budget.left)
        return error_set(error, "it has saved as many stretches as --max-saves allows");
    struct error line;
    error_set(&line, "asked: %s", reason);
    alarms_raise(sentry->alarms, line.text);
    return true;
}

void sentry_close(struct sentry *sentry, int64_t now_ns)
{
    sentry->now_ns = now_ns;
    if (sentry->alarms) {
        pull_trigger(sentry);
        for (take_alarm(sentry, true); sentry->due.folder; take_alarm(sentry, true))
            save_due(sentry);
        alarms_close(sentry->alarms);
        totals_write(&sentry->totals, sentry->tape, now_ns);
    }
    split_tape_stop_observing(sentry->tape);
    free((void *)sentry->pace.step_name);
    pace_free(&sentry->pace);
    totals_free(&sentry->totals);
    stalls_free(&sentry->stalls);
    VECTOR_FREE(&sentry->slow);
    VECTOR_FREE(&sentry->failure);
    free(sentry->tape_name);
    free(sentry);
}
