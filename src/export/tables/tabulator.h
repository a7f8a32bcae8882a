/* One pass over a timeline, which gives the rows of some relations in sheets. A task fills the
 * next sheet while the caller reads the last. */
#ifndef GPUTAPE_EXPORT_TABLES_TABULATOR_H
#define GPUTAPE_EXPORT_TABLES_TABULATOR_H

#include "export/export.h"
#include "export/tables/relations.h"
#include "export/tables/sheet.h"

struct tabulator_options {
    const struct relation *const *relations; /* copied */
    size_t relation_count;
    size_t sheet_rows; /* the most; a sheet whose texts are long has fewer */
    /* Each sheet has only the texts of its own rows. Else they are kept for the next, while few. */
    bool forgets_texts;
};

/* The job has begun, and must outlive the tabulator. Its timeline and analysis are not to be
 * used until that is closed. */
struct tabulator *tabulator_open(struct export_job *job, const struct tabulator_options *options);
void tabulator_close(struct tabulator *tabulator);

/* That of a relation, by its position in the options. It has its columns from the start. */
const struct sheet *tabulator_sheet(const struct tabulator *tabulator, size_t position);

/* Says whose sheet has its next rows, which stay until the next call. False at the end. */
bool tabulator_next(struct tabulator *tabulator, size_t *position);

#endif
