#include "rows.h"

#include <stdbool.h>
#include <string.h>

static bool bit_at(const void *bits, int64_t position)
{
    return ((const uint8_t *)bits)[position / 8] >> (position % 8) & 1;
}

static PyObject *value_at(char format, const struct ArrowArray *column, int64_t row)
{
    row += column->offset;
    if (column->buffers[0] && !bit_at(column->buffers[0], row))
        return Py_NewRef(Py_None);
    const void *values = column->buffers[1];
    switch (format) {
    case 'l':
        return PyLong_FromLongLong(((const int64_t *)values)[row]);
    case 'g':
        return PyFloat_FromDouble(((const double *)values)[row]);
    case 'b':
        return PyBool_FromLong(bit_at(values, row));
    case 'u': {
        const int32_t *bounds = (const int32_t *)values + row;
        return PyUnicode_DecodeUTF8((const char *)column->buffers[2] + bounds[0],
                                    bounds[1] - bounds[0], "replace");
    }
    default:
        return PyErr_Format(PyExc_TypeError, "a column has the unknown type '%c'", format);
    }
}

static PyObject *row_at(const struct ArrowSchema *schema, const struct ArrowArray *batch,
                        int64_t row)
{
    PyObject *values = PyTuple_New(schema->n_children);
    for (int64_t i = 0; values && i < schema->n_children; i++) {
        PyObject *value = value_at(schema->children[i]->format[0], batch->children[i], row);
        if (!value || PyTuple_SetItem(values, i, value))
            Py_CLEAR(values);
    }
    return values;
}

PyObject *rows_columns(const struct ArrowSchema *schema)
{
    PyObject *names = PyList_New(schema->n_children);
    for (int64_t i = 0; names && i < schema->n_children; i++) {
        PyObject *name = PyUnicode_FromString(schema->children[i]->name);
        if (!name || PyList_SetItem(names, i, name))
            Py_CLEAR(names);
    }
    return names;
}

static int32_t take_size(const char **at)
{
    int32_t size;
    memcpy(&size, *at, sizeof size);
    *at += sizeof size;
    return size;
}

static PyObject *take_text(const char **at)
{
    int32_t size = take_size(at);
    *at += size;
    return PyUnicode_DecodeUTF8(*at - size, size, "replace");
}

PyObject *rows_metadata(const struct ArrowSchema *schema)
{
    const char *at = schema->metadata;
    PyObject *pairs = PyDict_New();
    for (int32_t left = at ? take_size(&at) : 0; pairs && left; left--) {
        PyObject *key = take_text(&at), *value = key ? take_text(&at) : NULL;
        if (!value || PyDict_SetItem(pairs, key, value))
            Py_CLEAR(pairs);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return pairs;
}

PyObject *rows_of_batch(const struct ArrowSchema *schema, const struct ArrowArray *batch)
{
    PyObject *rows = PyList_New(batch->length);
    for (int64_t i = 0; rows && i < batch->length; i++) {
        PyObject *row = row_at(schema, batch, batch->offset + i);
        if (!row || PyList_SetItem(rows, i, row))
            Py_CLEAR(rows);
    }
    return rows;
}
