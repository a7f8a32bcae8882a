/* The timeline as flat tables, which CSV, SQLite and Arrow all hold. They are called relations
 * here to tell them from the report's tables: their rows are made one at a time, and not kept. */
#ifndef GPUTAPE_EXPORT_RELATIONS_H
#define GPUTAPE_EXPORT_RELATIONS_H

#include "analysis/analysis.h"
#include "timeline/timeline.h"

struct row_maker;

/* It has one of the two functions, which return false where there is no row. */
struct relation {
    const char *name;
    const struct column *columns;
    size_t column_count;
    bool (*of_event)(struct row_maker *maker, const struct event *event);
    bool (*at_end)(struct row_maker *maker, uint32_t position);
};

enum { RELATION_COUNT = 14, RELATION_MAX_COLUMNS = 40 };

extern const struct relation *const relations[RELATION_COUNT]; /* the operations come first */

const struct relation *relation_named(const char *name, struct error *error);

/* The caller gives the analysis each event. */
struct row_maker *row_maker_open(struct analysis *analysis);
void row_maker_close(struct row_maker *maker);

/* Each gives a cell for each column, valid until the next call, or NULL. Texts may be any bytes. */
const struct cell *row_of_event(struct row_maker *maker, const struct relation *relation,
                                const struct event *event);
/* After the last event: the rest of the rows, by position from 0. */
const struct cell *row_at_end(struct row_maker *maker, const struct relation *relation,
                              uint32_t position);

#endif
