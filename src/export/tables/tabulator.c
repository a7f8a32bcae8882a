#include "export/tables/tabulator.h"

#include "base/buffer_stream.h"
#include "base/workers.h"
#include "export/tables/strip.h"

#include <assert.h>

enum {
    BATCHES_IN_A_TASK = 64,
    STRIP_ROWS = 128,
    STRIP_TEXT_BYTES = 1 << 20,
    SHEET_TEXT_BYTES = 16 << 20,
    KEPT_TEXT_BYTES = 8 << 20,
};

struct filling {
    const struct relation *relation;
    struct sheet sheet;           /* being filled */
    struct sheet visible;         /* the caller's; the two change places when the first is full */
    VECTOR(const void *) waiting; /* what the next rows are made from */
    size_t taken;                 /* of those */
    size_t strip_rows;            /* fewer than STRIP_ROWS while rows bring much new text */
};

/* While the task runs, all but the visible sheets is its own, and so is the job's timeline. */
struct tabulator {
    struct task task;
    struct workers *workers;
    struct export_job *job;
    struct tabulator_options options;
    VECTOR(struct filling) fillings;
    struct filling *ready; /* what the task has found: a sheet to hand over, or NULL */
    bool ended;            /* the timeline has, so all that is left is waiting */
    struct strip strip;
    struct texts texts;
};

static void run_relation(struct tabulator *tabulator, const struct relation *relation,
                         struct sheet *sheet, const void *const *rows, size_t count)
{
    struct strip *strip = &tabulator->strip;
    strip->sheet = sheet;
    strip->rows = rows;
    strip->count = count;
    strip->next_column = 0;
    sheet_reserve(strip->sheet, count);
    relation->fill(strip);
    assert(strip->next_column == strip->sheet->columns.count);
    strip->sheet->row_count += count;
}

static bool takes_record(const struct relation *relation, const struct record *record)
{
    for (size_t i = 0; i < COUNT_OF(relation->records); i++)
        if (relation->records[i] == record->kind)
            return true;
    return false;
}

/* With no branch on an event's kind, which no processor could predict. */
static void gather_kind(struct filling *filling, const struct batch_event *events, size_t count,
                        enum event_kind kind)
{
    VECTOR_RESERVE(&filling->waiting, count);
    const void **waiting = filling->waiting.items;
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        waiting[found] = events[i].subject;
        found += events[i].kind == kind;
    }
    filling->waiting.count = found;
}

static void gather(struct filling *filling, const struct batch *batch)
{
    switch (filling->relation->source) {
    case ROW_OF_OPERATION:
        VECTOR_RESERVE(&filling->waiting, batch->operation_count);
        for (size_t i = 0; i < batch->operation_count; i++)
            filling->waiting.items[i] = batch->operations[i];
        filling->waiting.count = batch->operation_count;
        break;
    case ROW_OF_CALL:
        gather_kind(filling, batch->events, batch->event_count, EVENT_CALL);
        break;
    case ROW_OF_SCOPE:
        gather_kind(filling, batch->asides, batch->aside_count, EVENT_SCOPE_END);
        break;
    case ROW_OF_MOMENT:
        for (size_t i = 0; i < batch->aside_count; i++)
            if (batch->asides[i].kind == EVENT_MOMENT &&
                takes_record(filling->relation, batch->asides[i].moment->record))
                VECTOR_PUSH(&filling->waiting, batch->asides[i].moment);
        break;
    case ROW_AT_END:
        break;
    }
}

static void gather_at_end(struct filling *filling, struct timeline *timeline)
{
    if (filling->relation->source != ROW_AT_END)
        return;
    const void *row;
    for (uint32_t position = 0; (row = filling->relation->at_end(timeline, position)); position++)
        VECTOR_PUSH(&filling->waiting, row);
}

/* Only once no row waits, since those point into the last batch. */
static void read_on(struct tabulator *tabulator)
{
    const struct batch *batch = analysis_next_batch(tabulator->job->analysis);
    tabulator->ended = !batch;
    VECTOR_EACH (filling, &tabulator->fillings) {
        assert(filling->taken == filling->waiting.count);
        filling->taken = filling->waiting.count = 0;
        if (batch)
            gather(filling, batch);
        else
            gather_at_end(filling, tabulator->job->timeline);
    }
}

/* Takes waiting rows, and says whether the sheet is then full. */
static bool fill_sheet(struct tabulator *tabulator, struct filling *filling)
{
    const struct sheet *sheet = &filling->sheet;
    while (filling->taken < filling->waiting.count) {
        size_t room = tabulator->options.sheet_rows - sheet->row_count;
        size_t count = LESSER(filling->waiting.count - filling->taken, filling->strip_rows);
        size_t bytes_before = sheet->text_bytes;
        count = LESSER(count, room);
        run_relation(tabulator, filling->relation, &filling->sheet,
                     filling->waiting.items + filling->taken, count);
        filling->taken += count;
        bool is_wordy = sheet->text_bytes - bytes_before > STRIP_TEXT_BYTES;
        filling->strip_rows = is_wordy ? 1 : LESSER(2 * filling->strip_rows, (size_t)STRIP_ROWS);
        if (count == room || sheet->text_bytes > SHEET_TEXT_BYTES)
            return true;
    }
    return false;
}

static void find_ready_sheet(struct task *task)
{
    struct tabulator *tabulator = CONTAINER_OF(task, struct tabulator, task);
    for (size_t count = 0;; count++) {
        VECTOR_EACH (filling, &tabulator->fillings) {
            if (fill_sheet(tabulator, filling) || (tabulator->ended && filling->sheet.row_count)) {
                tabulator->ready = filling;
                return;
            }
        }
        if (tabulator->ended || count == BATCHES_IN_A_TASK)
            return;
        read_on(tabulator);
    }
}

struct tabulator *tabulator_open(struct export_job *job, const struct tabulator_options *options)
{
    struct tabulator *tabulator = NEW(struct tabulator);
    tabulator->task = (struct task){find_ready_sheet, .drives = true};
    tabulator->workers = timeline_workers(job->timeline);
    tabulator->job = job;
    tabulator->options = *options;
    tabulator->strip = (struct strip){
        .analysis = job->analysis, .timeline = job->timeline, .texts = &tabulator->texts};
    tabulator->strip.json.stream = buffer_stream_open(&tabulator->strip.json_text);
    for (size_t i = 0; i < options->relation_count; i++) {
        VECTOR_PUSH(&tabulator->fillings, (struct filling){options->relations[i], .strip_rows = 1});
        struct filling *filling = &tabulator->fillings.items[i];
        run_relation(tabulator, filling->relation, &filling->sheet, NULL, 0);
        run_relation(tabulator, filling->relation, &filling->visible, NULL, 0);
    }
    return tabulator;
}

void tabulator_close(struct tabulator *tabulator)
{
    task_cancel(tabulator->workers, &tabulator->task);
    analysis_wait(tabulator->job->analysis);
    VECTOR_EACH (filling, &tabulator->fillings) {
        sheet_free(&filling->sheet);
        sheet_free(&filling->visible);
        VECTOR_FREE(&filling->waiting);
    }
    VECTOR_FREE(&tabulator->fillings);
    buffer_stream_close(tabulator->strip.json.stream);
    VECTOR_FREE(&tabulator->strip.json_text);
    texts_free(&tabulator->texts);
    free(tabulator);
}

const struct sheet *tabulator_sheet(const struct tabulator *tabulator, size_t position)
{
    return &tabulator->fillings.items[position].visible;
}

static void hand_over(const struct tabulator *tabulator, struct filling *filling)
{
    struct sheet used = filling->visible;
    used.row_count = 0;
    if (tabulator->options.forgets_texts || used.text_bytes > KEPT_TEXT_BYTES)
        sheet_forget_texts(&used);
    filling->visible = filling->sheet;
    filling->sheet = used;
}

bool tabulator_next(struct tabulator *tabulator, size_t *position)
{
    for (;;) {
        task_wait(tabulator->workers, &tabulator->task);
        struct filling *ready = tabulator->ready;
        tabulator->ready = NULL;
        if ((!ready && tabulator->ended) || !export_goes_on(tabulator->job))
            return false;
        if (ready)
            hand_over(tabulator, ready);
        task_start(tabulator->workers, &tabulator->task);
        if (ready) {
            *position = (size_t)(ready - tabulator->fillings.items);
            return true;
        }
    }
}
