/* Reads tapes, and other profilers' traces, as tables. Link with -lgputape-reader.
 *
 * A table comes as an Arrow C stream of record batches, which pyarrow, Polars and DuckDB take as it
 * is. Columns are nullable int64 ("l"), double ("g"), boolean ("b") or UTF-8 ("u"). Later releases
 * add tables and columns, so find a column by its name. docs/export.md describes them.
 *
 * An input may be cut, sampled or short of ranks. The `warnings` of the view "health" say so, and
 * every view's schema has them in its metadata, as a JSON array under "gputape.warnings".
 *
 * When memory runs out, a call or a stream fails, with ENOMEM where it returns a number, and all
 * that it held is given back. Each open tape takes a descriptor. */
#ifndef GPUTAPE_READER_H
#define GPUTAPE_READER_H

#include <gputape/arrow.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* It never changes once open, so threads may share it. */
struct gputape_reader;

/* Set `size` to the size of the struct, and leave 0 what you do not need. */
struct gputape_reader_options {
    size_t size;
    int64_t from_ns, to_ns; /* as --from and --to; a to_ns of 0 is no bound */
    const char *match;      /* as --match */
    /* Called often while a view or a report is made, on the thread that asked for it. A result
     * other than 0 makes that fail with EINTR. */
    int (*should_stop)(void);
    size_t jobs; /* as --jobs: threads that read, with the caller's; 0 is every core */
};

/* Paths are files or folders of them, merged. `options` may be NULL. Returns NULL on failure. */
struct gputape_reader *gputape_reader_open(const char *const *paths, size_t path_count,
                                           const struct gputape_reader_options *options);

/* Takes NULL. Streams and their batches stay valid. */
void gputape_reader_close(struct gputape_reader *reader);

/* One line that says why this thread's last call failed, valid until its next failure. */
const char *gputape_reader_error(void);

/* The wall clock at time 0 of every table. */
int64_t gputape_reader_origin_unix_ns(const struct gputape_reader *reader);

/* The names of the tables ("operations", ...) and of the report's views ("kernels", ...), by
 * position from 0. NULL after the last. */
const char *gputape_reader_table_name(size_t position);
const char *gputape_reader_view_name(size_t position);

/* Each fills `stream`, which the caller releases, and returns 0; or returns an errno value. Every
 * stream reads the files anew. A table needs memory for one batch, however long the tape is. In a
 * view, a value that is a list or an object in `report --json` is that JSON as text. */
int gputape_reader_table(const struct gputape_reader *reader, const char *name,
                         struct ArrowArrayStream *stream);
int gputape_reader_view(const struct gputape_reader *reader, const char *name,
                        struct ArrowArrayStream *stream);

/* The same for several tables in one pass, in the shape that suits a columnar file. The stream has
 * a column for each table, which is a list ("+l") of structs with that table's columns. Text there
 * is a dictionary ("i", of "U"). A batch has one row, in which one list holds its table's next rows
 * and the others are empty. Hosts come one after another, and the ids of events count in that
 * order. */
int gputape_reader_tables(const struct gputape_reader *reader, const char *const *names,
                          size_t count, struct ArrowArrayStream *stream);

/* What `gputape report` prints with these options, such as "--json" and "--view=tree". Without
 * "--json", its warnings follow. The reader's own slice holds over one in the options. Returns 0
 * and sets `text`, which the caller gives to free(); or returns an errno value, which is ENODATA
 * where
 * "--strict" fails. */
int gputape_reader_report(const struct gputape_reader *reader, const char *const *options,
                          size_t count, char **text);

/* Likewise what `gputape whatif` prints, with options such as "--json" and "--faster=gemm=2". */
int gputape_reader_whatif(const struct gputape_reader *reader, const char *const *options,
                          size_t count, char **text);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
