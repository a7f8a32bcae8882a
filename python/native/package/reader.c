/* The extension gputape._reader: the reader library, with its streams in Arrow's capsules. */
#include "failure.h"
#include "rows.h"

#include "base/clock.h"

#include <gputape/reader.h>

#include <stdbool.h>

#define READER_CAPSULE "gputape_reader"
#define STREAM_CAPSULE "arrow_array_stream"

static void close_reader(PyObject *capsule)
{
    gputape_reader_close(PyCapsule_GetPointer(capsule, READER_CAPSULE));
}

/* They point into a tuple of bytes. The caller gives the array to PyMem_Free(). */
static const char **words_of(PyObject *tuple, size_t *count)
{
    *count = (size_t)PyTuple_Size(tuple);
    char **words = PyMem_Calloc(*count + 1, sizeof *words);
    if (!words)
        PyErr_NoMemory();
    for (size_t i = 0; words && i < *count; i++) {
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, (Py_ssize_t)i), &words[i], NULL)) {
            PyMem_Free((void *)words);
            return NULL;
        }
    }
    return (const char **)words;
}

/* Lets Ctrl-C end a long report. Taking the GIL may mean a wait, so it is done seldom. */
static int is_interrupted(void)
{
    static _Thread_local int64_t next_look_ns;
    if (clock_monotonic_ns() < next_look_ns)
        return 0;
    PyGILState_STATE state = PyGILState_Ensure();
    int raised = PyErr_CheckSignals();
    PyGILState_Release(state);
    next_look_ns = clock_monotonic_ns() + 100 * MILLISECOND_NS;
    return raised;
}

/* What a signal's handler raised comes first. */
static PyObject *fail_in_reader(void)
{
    return PyErr_Occurred() ? NULL : fail(gputape_reader_error());
}

static PyObject *open_reader(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *tuple;
    long long from_ns, to_ns;
    Py_ssize_t jobs;
    const char *match, **paths;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "O!LLzn", &PyTuple_Type, &tuple, &from_ns, &to_ns, &match,
                          &jobs) ||
        !(paths = words_of(tuple, &count)))
        return NULL;
    struct gputape_reader_options options = {sizeof options, from_ns,        to_ns,
                                             match,          is_interrupted, (size_t)jobs};
    PyThreadState *thread = PyEval_SaveThread();
    struct gputape_reader *reader = gputape_reader_open(paths, count, &options);
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)paths);
    return reader ? PyCapsule_New(reader, READER_CAPSULE, close_reader) : fail_in_reader();
}

static PyObject *origin_unix_ns(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const struct gputape_reader *reader = PyCapsule_GetPointer(capsule, READER_CAPSULE);
    return reader ? PyLong_FromLongLong(gputape_reader_origin_unix_ns(reader)) : NULL;
}

static PyObject *names(PyObject *Py_UNUSED(module), PyObject *of_views)
{
    const char *(*name_at)(size_t) =
        of_views == Py_True ? gputape_reader_view_name : gputape_reader_table_name;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && name_at(i); i++) {
        PyObject *name = PyUnicode_FromString(name_at(i));
        if (!name || PyList_Append(list, name))
            Py_CLEAR(list);
        Py_XDECREF(name);
    }
    return list;
}

/* A consumer that has taken the stream has cleared `release`. */
static void free_stream(PyObject *capsule)
{
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (stream->release)
        stream->release(stream);
    free(stream);
}

typedef int question(const struct gputape_reader *reader, const char *const *words, size_t count,
                     void *answer);

/* Calls the library with a reader and a tuple of words, without the GIL. False if it has raised. */
static bool ask(PyObject *arguments, question *function, void *answer)
{
    PyObject *capsule, *tuple;
    const struct gputape_reader *reader;
    const char **words;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "OO!", &capsule, &PyTuple_Type, &tuple) ||
        !(reader = PyCapsule_GetPointer(capsule, READER_CAPSULE)) ||
        !(words = words_of(tuple, &count)))
        return false;
    PyThreadState *thread = PyEval_SaveThread();
    int status = function(reader, words, count, answer);
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)words);
    if (status)
        fail_in_reader();
    return !status;
}

static int ask_for_table(const struct gputape_reader *reader, const char *const *names,
                         size_t Py_UNUSED(count), void *stream)
{
    return gputape_reader_table(reader, *names, stream);
}

static int ask_for_view(const struct gputape_reader *reader, const char *const *names,
                        size_t Py_UNUSED(count), void *stream)
{
    return gputape_reader_view(reader, *names, stream);
}

static int ask_for_tables(const struct gputape_reader *reader, const char *const *names,
                          size_t count, void *stream)
{
    return gputape_reader_tables(reader, names, count, stream);
}

static int ask_for_report(const struct gputape_reader *reader, const char *const *options,
                          size_t count, void *text)
{
    return gputape_reader_report(reader, options, count, text);
}

static int ask_whatif(const struct gputape_reader *reader, const char *const *options, size_t count,
                      void *text)
{
    return gputape_reader_whatif(reader, options, count, text);
}

static PyObject *open_stream(PyObject *arguments, question *function)
{
    struct ArrowArrayStream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return PyErr_NoMemory();
    if (ask(arguments, function, stream))
        return PyCapsule_New(stream, STREAM_CAPSULE, free_stream);
    free(stream);
    return NULL;
}

static PyObject *table(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return open_stream(arguments, ask_for_table);
}

static PyObject *view(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return open_stream(arguments, ask_for_view);
}

static PyObject *tables(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return open_stream(arguments, ask_for_tables);
}

static PyObject *ask_for_text(PyObject *arguments, question *function)
{
    char *text;
    if (!ask(arguments, function, (void *)&text))
        return NULL;
    PyObject *result = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    free(text);
    return result;
}

static PyObject *report(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return ask_for_text(arguments, ask_for_report);
}

static PyObject *whatif(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return ask_for_text(arguments, ask_whatif);
}

static PyObject *fail_in_stream(struct ArrowArrayStream *stream, int status)
{
    const char *message = stream->get_last_error(stream);
    return fail(message ? message : strerror(status));
}

static PyObject *next_batch(struct ArrowArrayStream *stream, const struct ArrowSchema *schema)
{
    struct ArrowArray batch;
    PyThreadState *thread = PyEval_SaveThread();
    int status = stream->get_next(stream, &batch);
    PyEval_RestoreThread(thread);
    if (status)
        return fail_in_stream(stream, status);
    if (!batch.release)
        return Py_NewRef(Py_None);
    PyObject *rows = rows_of_batch(schema, &batch);
    batch.release(&batch);
    return rows;
}

static PyObject *read_stream(PyObject *capsule, PyObject *(*of_schema)(const struct ArrowSchema *))
{
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (!stream)
        return NULL;
    struct ArrowSchema schema;
    int status = stream->get_schema(stream, &schema);
    if (status)
        return fail_in_stream(stream, status);
    PyObject *result = of_schema ? of_schema(&schema) : next_batch(stream, &schema);
    schema.release(&schema);
    return result;
}

static PyObject *columns(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return read_stream(capsule, rows_columns);
}

static PyObject *next_rows(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return read_stream(capsule, NULL);
}

static PyObject *metadata(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return read_stream(capsule, rows_metadata);
}

static PyMethodDef functions[] = {
    {"open", open_reader, METH_VARARGS},
    {"origin_unix_ns", origin_unix_ns, METH_O},
    {"names", names, METH_O},
    {"table", table, METH_VARARGS},
    {"view", view, METH_VARARGS},
    {"tables", tables, METH_VARARGS},
    {"report", report, METH_VARARGS},
    {"whatif", whatif, METH_VARARGS},
    {"metadata", metadata, METH_O},
    {"columns", columns, METH_O},
    {"next_rows", next_rows, METH_O},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gputape._reader",
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__reader(void)
{
    return PyModuleDef_Init(&definition);
}
