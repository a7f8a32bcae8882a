/* Python's values as a tape's names and attributes. Nothing here leaves an exception set. */
#ifndef GPUTAPE_PYTHON_ATTRIBUTES_H
#define GPUTAPE_PYTHON_ATTRIBUTES_H

#include <Python.h>

#include "format/vocabulary.h"

/* The id of a str, or 0. */
uint32_t name_of_text(PyObject *text);
uint32_t passing_name_of_text(PyObject *text); /* see gtrt_passing_name() */

struct scope_attribute {
    uint32_t key;
    uint32_t text; /* 0 for a number */
    double number;
};

/* A real number stays one, and anything else becomes its str(). */
struct scope_attribute attribute_of(PyObject *key, PyObject *value);

/* The second takes a dict. */
void attribute_emit(enum attribute_target target, const struct scope_attribute *attribute);
void attributes_emit(enum attribute_target target, PyObject *attributes);

#endif
