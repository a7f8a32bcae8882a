#include "attributes.h"

#include "runtime/runtime.h"

typedef uint32_t (*namer)(const char *text, size_t length);

static uint32_t name_by(namer define, PyObject *text)
{
    Py_ssize_t length;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &length);
    if (bytes)
        return define(bytes, (size_t)length);

    /* Lone surrogates, as in a file's name that is not UTF-8. */
    PyErr_Clear();
    uint32_t name = 0;
    PyObject *encoded = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (encoded)
        name = define(PyBytes_AsString(encoded), (size_t)PyBytes_Size(encoded));
    Py_XDECREF(encoded);
    PyErr_Clear();
    return name;
}

uint32_t name_of_text(PyObject *text)
{
    return name_by(gtrt_name_sized, text);
}

uint32_t passing_name_of_text(PyObject *text)
{
    return name_by(gtrt_passing_name_sized, text);
}

static struct scope_attribute attribute_by(namer define, PyObject *key, PyObject *value)
{
    if (!PyUnicode_Check(value)) {
        double number = PyFloat_AsDouble(value);
        if (number != -1.0 || !PyErr_Occurred())
            return (struct scope_attribute){name_by(define, key), .number = number};
        PyErr_Clear();
    }
    PyObject *text = PyObject_Str(value);
    PyErr_Clear();
    uint32_t name = text ? name_by(define, text) : 0;
    Py_XDECREF(text);
    return (struct scope_attribute){name ? name_by(define, key) : 0, name};
}

struct scope_attribute attribute_of(PyObject *key, PyObject *value)
{
    return attribute_by(gtrt_name_sized, key, value);
}

void attribute_emit(enum attribute_target target, const struct scope_attribute *attribute)
{
    if (attribute->text)
        gtrt_attribute_text(target, attribute->key, attribute->text);
    else
        gtrt_attribute_number(target, attribute->key, attribute->number);
}

void attributes_emit(enum attribute_target target, PyObject *attributes)
{
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(attributes, &position, &key, &value);) {
        struct scope_attribute attribute = attribute_by(gtrt_passing_name_sized, key, value);
        attribute_emit(target, &attribute);
    }
}
