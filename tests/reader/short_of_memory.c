/* Reads its paths again and again, and lets the Nth allocation of the Nth round fail, and those
 * after it. Each round must fail cleanly or give all rows. Prints the rounds that failed, and the
 * rows. */
#include <gputape/reader.h>

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#pragma GCC visibility push(default)
/* NOLINTBEGIN(bugprone-reserved-identifier): the C library's own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

static atomic_long allowed = 1L << 60;

static bool is_refused(void)
{
    if (allowed-- > 0)
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): its names are reserved. */
void *malloc(size_t size)
{
    return is_refused() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return is_refused() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return is_refused() ? NULL : __libc_realloc(memory, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop

static bool add_rows(struct ArrowArrayStream *stream, long *rows)
{
    struct ArrowSchema schema;
    struct ArrowArray batch;
    int status = stream->get_schema(stream, &schema);
    if (!status)
        schema.release(&schema);
    while (!status && !(status = stream->get_next(stream, &batch)) && batch.release) {
        *rows += batch.length;
        batch.release(&batch);
    }
    stream->release(stream);
    return !status;
}

/* -1 on failure. */
static long count_rows(const char *const *paths, size_t count)
{
    struct gputape_reader_options options = {sizeof options, .match = "."};
    struct gputape_reader *reader = gputape_reader_open(paths, count, &options);
    struct ArrowArrayStream stream;
    long rows = 0;
    char *report = NULL;
    bool read = reader && !gputape_reader_table(reader, "processes", &stream) &&
                add_rows(&stream, &rows) && !gputape_reader_view(reader, "health", &stream) &&
                add_rows(&stream, &rows) &&
                !gputape_reader_tables(reader, (const char *[]){"calls", "health"}, 2, &stream) &&
                add_rows(&stream, &rows) &&
                !gputape_reader_report(reader, (const char *[]){"--view=kernels"}, 1, &report);
    free(report);
    gputape_reader_close(reader);
    return read ? rows : -1;
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int main(int argc, const char **argv)
{
    enum { STRIDE = 3, CACHED_BYTES = 1 << 20 };
    long whole = count_rows(argv + 1, (size_t)argc - 1), failures = 0;
    int descriptors = count_descriptors();
    struct mallinfo2 before = mallinfo2();
    for (long round = 0; allowed <= 0 || !round; round += STRIDE) {
        allowed = round;
        long rows = count_rows(argv + 1, (size_t)argc - 1), left = allowed;
        allowed = 1L << 60;
        failures += rows < 0;
        struct mallinfo2 now = mallinfo2();
        if ((rows >= 0 && rows != whole) || count_descriptors() != descriptors ||
            now.uordblks + now.hblkhd > before.uordblks + before.hblkhd + CACHED_BYTES) {
            printf("round %ld gave %ld rows, or leaked\n", round, rows);
            return 1;
        }
        allowed = left;
    }
    allowed = 1L << 60;
    printf("%ld %ld\n", failures, count_rows(argv + 1, (size_t)argc - 1));
    return 0;
}
