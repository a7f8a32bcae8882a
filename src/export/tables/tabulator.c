#include "export/tables/tabulator.h"

#include "base/buffer_stream.h"
#include "export/tables/strip.h"

#include <assert.h>

enum {
    STRIP_ROWS = 128,
    STRIP_TEXT_BYTES = 1 << 20,
    SHEET_TEXT_BYTES = 16 << 20,
    KEPT_TEXT_BYTES = 8 << 20,
};

struct filling {
    const struct relation *relation;
    struct sheet sheet;
    VECTOR(const void *) waiting; /* what the next rows are made from */
    size_t taken;                 /* of those */
    size_t strip_rows;            /* fewer than STRIP_ROWS while rows bring much new text */
};

struct tabulator {
    struct export_job *job;
    struct tabulator_options options;
    VECTOR(struct filling) fillings;
    struct filling *given; /* whose sheet the caller has */
    bool ended;            /* the timeline has, so all that is left is waiting */
    struct event event;
    struct strip strip;
    struct texts texts;
};

static void run_relation(struct tabulator *tabulator, struct filling *filling,
                         const void *const *rows, size_t count)
{
    struct strip *strip = &tabulator->strip;
    strip->sheet = &filling->sheet;
    strip->rows = rows;
    strip->count = count;
    strip->next_column = 0;
    sheet_reserve(strip->sheet, count);
    filling->relation->fill(strip);
    assert(strip->next_column == strip->sheet->columns.count);
    strip->sheet->row_count += count;
}

struct tabulator *tabulator_open(struct export_job *job, const struct tabulator_options *options)
{
    struct tabulator *tabulator = NEW(struct tabulator);
    tabulator->job = job;
    tabulator->options = *options;
    tabulator->strip = (struct strip){
        .analysis = job->analysis, .timeline = job->timeline, .texts = &tabulator->texts};
    tabulator->strip.json.stream = buffer_stream_open(&tabulator->strip.json_text);
    for (size_t i = 0; i < options->relation_count; i++) {
        VECTOR_PUSH(&tabulator->fillings, (struct filling){options->relations[i], .strip_rows = 1});
        run_relation(tabulator, &tabulator->fillings.items[i], NULL, 0);
    }
    return tabulator;
}

void tabulator_close(struct tabulator *tabulator)
{
    VECTOR_EACH (filling, &tabulator->fillings) {
        sheet_free(&filling->sheet);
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
    return &tabulator->fillings.items[position].sheet;
}

static bool takes_record(const struct relation *relation, const struct record *record)
{
    for (size_t i = 0; i < COUNT_OF(relation->records); i++)
        if (relation->records[i] == record->kind)
            return true;
    return false;
}

static void gather(struct filling *filling, const struct event *event)
{
    enum row_source source = filling->relation->source;
    if (source == ROW_OF_OPERATION && event->kind == EVENT_OPERATION)
        VECTOR_PUSH(&filling->waiting, event->operation);
    else if (source == ROW_OF_CALL && event->kind == EVENT_CALL)
        VECTOR_PUSH(&filling->waiting, event->call);
    else if (source == ROW_OF_SCOPE && event->kind == EVENT_SCOPE_END)
        VECTOR_PUSH(&filling->waiting, event->scope);
    else if (source == ROW_OF_MOMENT && event->kind == EVENT_MOMENT &&
             takes_record(filling->relation, event->record))
        VECTOR_PUSH(&filling->waiting, event);
}

static void gather_at_end(struct filling *filling, struct timeline *timeline)
{
    if (filling->relation->source != ROW_AT_END)
        return;
    const void *row;
    for (uint32_t position = 0; (row = filling->relation->at_end(timeline, position)); position++)
        VECTOR_PUSH(&filling->waiting, row);
}

/* Only once no row waits, since those point into what was read last. */
static void read_on(struct tabulator *tabulator)
{
    tabulator->ended = !export_next(tabulator->job, &tabulator->event);
    VECTOR_EACH (filling, &tabulator->fillings) {
        assert(filling->taken == filling->waiting.count);
        filling->taken = filling->waiting.count = 0;
        if (tabulator->ended)
            gather_at_end(filling, tabulator->job->timeline);
        else
            gather(filling, &tabulator->event);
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
        run_relation(tabulator, filling, filling->waiting.items + filling->taken, count);
        filling->taken += count;
        bool is_wordy = sheet->text_bytes - bytes_before > STRIP_TEXT_BYTES;
        filling->strip_rows = is_wordy ? 1 : LESSER(2 * filling->strip_rows, (size_t)STRIP_ROWS);
        if (count == room || sheet->text_bytes > SHEET_TEXT_BYTES)
            return true;
    }
    return false;
}

static void take_sheet_back(struct tabulator *tabulator)
{
    struct sheet *sheet = &tabulator->given->sheet;
    sheet->row_count = 0;
    if (tabulator->options.forgets_texts || sheet->text_bytes > KEPT_TEXT_BYTES)
        sheet_forget_texts(sheet);
    tabulator->given = NULL;
}

bool tabulator_next(struct tabulator *tabulator, size_t *position)
{
    if (tabulator->given)
        take_sheet_back(tabulator);
    for (;; read_on(tabulator)) {
        VECTOR_EACH (filling, &tabulator->fillings) {
            if (fill_sheet(tabulator, filling) || (tabulator->ended && filling->sheet.row_count)) {
                tabulator->given = filling;
                *position = (size_t)(filling - tabulator->fillings.items);
                return true;
            }
        }
        if (tabulator->ended)
            return false;
    }
}
