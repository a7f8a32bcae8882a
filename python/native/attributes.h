/* Python's values as a tape's names and attributes. Nothing here leaves an exception set. */
#ifndef GPUTAPE_PYTHON_ATTRIBUTES_H
#define GPUTAPE_PYTHON_ATTRIBUTES_H

#include <Python.h>

#include <stdint.h>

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

/* These give attributes to the innermost scope; the second takes a dict. */
void attribute_emit(const struct scope_attribute *attribute);
void attributes_emit(PyObject *attributes);

#endif
