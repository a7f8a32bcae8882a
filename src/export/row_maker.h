/* Fills a relation's row, one cell after another in the order of its columns. */
#ifndef GPUTAPE_EXPORT_ROW_MAKER_H
#define GPUTAPE_EXPORT_ROW_MAKER_H

#include "export/relations.h"
#include "export/texts.h"

struct row_maker {
    struct timeline *timeline;
    struct analysis *analysis;
    struct texts texts;
    struct cell cells[RELATION_MAX_COLUMNS];
    size_t count;
    struct json_writer json; /* a row has at most one cell of JSON */
    struct buffer json_text;
};

static inline void put_integer_if(struct row_maker *maker, bool set, int64_t value)
{
    maker->cells[maker->count++] = (struct cell){.set = set, .integer = value};
}

static inline void put_integer(struct row_maker *maker, int64_t value)
{
    put_integer_if(maker, true, value);
}

static inline void put_unless_zero(struct row_maker *maker, uint64_t value)
{
    put_integer_if(maker, value != 0, (int64_t)value);
}

static inline void put_time(struct row_maker *maker, int64_t time_ns)
{
    put_integer_if(maker, time_ns != TIME_UNKNOWN, time_ns);
}

static inline void put_text(struct row_maker *maker, struct text text)
{
    maker->cells[maker->count++] =
        (struct cell){.set = true, .length = (uint32_t)text.size, .text = text.bytes};
}

static inline void put_word(struct row_maker *maker, const char *word)
{
    put_text(maker, text_of(word));
}

/* NULL is empty. */
static inline void put_name(struct row_maker *maker, const struct name *name)
{
    put_text(maker, name ? text_of_name(name) : text_of(""));
}

void put_real(struct row_maker *maker, double value);
void put_device(struct row_maker *maker, const struct device *device);

/* Three cells: start_ns, end_ns and duration_ns. */
void put_interval(struct row_maker *maker, int64_t start_ns, int64_t end_ns);

/* Three cells: host, rank and pid. */
void put_process(struct row_maker *maker, const struct process *process);

/* A JSON object, or null if there are none. */
void put_attributes(struct row_maker *maker, const struct attribute *attributes);
void put_properties(struct row_maker *maker, const struct property *properties);

/* Any JSON: write one value, then put it. */
struct json_writer *row_maker_json(struct row_maker *maker);
void put_json(struct row_maker *maker);

#define PROCESS_COLUMNS TEXT_COLUMN(host), INTEGER_COLUMN(rank), INTEGER_COLUMN(pid)
#define INTERVAL_COLUMNS                                                                           \
    INTEGER_COLUMN(start_ns), INTEGER_COLUMN(end_ns), INTEGER_COLUMN(duration_ns)
#define TEXT_COLUMN(name) {.key = #name, .type = COLUMN_TEXT}
#define INTEGER_COLUMN(name) {.key = #name, .type = COLUMN_COUNT}
#define REAL_COLUMN(name) {.key = #name, .type = COLUMN_REAL}
#define BOOLEAN_COLUMN(name) {.key = #name, .type = COLUMN_BOOLEAN}

#endif
