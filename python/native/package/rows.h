/* An Arrow stream of the reader's as Python's own values, for those without an Arrow library. */
#ifndef GPUTAPE_PYTHON_ROWS_H
#define GPUTAPE_PYTHON_ROWS_H

#include <Python.h>

#include <gputape/arrow.h>

/* A list of the columns' names. */
PyObject *rows_columns(const struct ArrowSchema *schema);

/* A dict of texts. */
PyObject *rows_metadata(const struct ArrowSchema *schema);

/* A list with a tuple for each row. */
PyObject *rows_of_batch(const struct ArrowSchema *schema, const struct ArrowArray *batch);

#endif
