#include "export/output.h"

#include "base/macros.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static const char *volatile draft_to_remove;

static void remove_draft(void)
{
    if (draft_to_remove)
        unlink(draft_to_remove);
    draft_to_remove = NULL;
}

static void remove_draft_and_end(int number)
{
    remove_draft();
    signal(number, SIG_DFL);
    raise(number);
}

static void guard_draft(const char *path)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT};
    draft_to_remove = path;
    atexit(remove_draft);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (signal(fatal[i], remove_draft_and_end) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
}

bool output_is_gzip(const char *path)
{
    size_t length = strlen(path);
    return length > 3 && strcmp(path + length - 3, ".gz") == 0;
}

static ssize_t gzip_write(void *file, const char *bytes, size_t size)
{
    return (ssize_t)gzfwrite(bytes, 1, size, file);
}

static int gzip_close(void *file)
{
    return gzclose(file) == Z_OK ? 0 : EOF;
}

static FILE *gzip_open(int descriptor)
{
    gzFile file = gzdopen(descriptor, "wb3");
    cookie_io_functions_t functions = {.write = gzip_write, .close = gzip_close};
    return file ? fopencookie(file, "w", functions) : NULL;
}

static void admit_audience(int descriptor, struct audience audience, const struct stat *replaced)
{
    mode_t mask = umask(0);
    umask(mask);
    mode_t mode = audience.mode & (replaced ? replaced->st_mode : ~mask) & 0666;
    /* Another group than the tape's gets no more than everyone does. */
    bool group_is_special = (mode >> 3 & 6) != (mode & 6);
    if (group_is_special && fchown(descriptor, (uid_t)-1, audience.group) != 0)
        mode &= ~(mode_t)S_IRWXG | mode << 3;
    fchmod(descriptor, mode | S_IRUSR | S_IWUSR);
}

/* Beside the file, so that renaming is atomic. */
static int open_draft(struct output *output, const struct stat *replaced)
{
    const char *slash = strrchr(output->path, '/');
    int folder_length = slash ? (int)(slash + 1 - output->path) : 0;
    output->draft_path = text_format("%.*s.gputape-XXXXXX", folder_length, output->path);
    int descriptor = mkostemp(output->draft_path, O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    guard_draft(output->draft_path);
    admit_audience(descriptor, output->audience, replaced);
    return descriptor;
}

static int open_descriptor(struct output *output, const char *path)
{
    struct stat status;
    bool is_standard = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    bool exists = !is_standard && stat(path, &status) == 0;
    /* A link stays, and the file that it names is replaced. */
    output->path = exists && S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
    if (!output->path)
        output->path = text_copy(path);
    if (is_standard)
        return dup(STDOUT_FILENO);
    if (exists && !S_ISREG(status.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    if (exists && access(path, W_OK) != 0)
        return -1;
    return open_draft(output, exists ? &status : NULL);
}

bool output_open(struct output *output, const char *path, struct audience audience,
                 struct error *error)
{
    static char stream_buffer[256 << 10];
    *output = (struct output){.audience = audience};
    int descriptor = open_descriptor(output, path);
    if (descriptor >= 0)
        output->stream = output_is_gzip(path) ? gzip_open(descriptor) : fdopen(descriptor, "w");
    if (!output->stream) {
        error_set(error, "cannot write %s: %s", path, strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        output_abandon(output);
        return false;
    }
    setvbuf(output->stream, stream_buffer, _IOFBF, sizeof stream_buffer);
    __fsetlocking(output->stream, FSETLOCKING_BYCALLER);
    return true;
}

bool output_commit(struct output *output, struct error *error)
{
    /* The errno of an earlier failure is gone, so one more write is made to fail in the same way.
     */
    bool failed = ferror(output->stream);
    errno = 0;
    if (failed)
        fputc('\n', output->stream);
    failed |= fclose(output->stream) != 0;
    output->stream = NULL;
    if (!failed && output->draft_path)
        failed = rename(output->draft_path, output->path) != 0;
    if (failed)
        error_set(error, "cannot write %s: %s", output->path, strerror(errno ? errno : EIO));
    else
        draft_to_remove = NULL;
    output_abandon(output);
    return !failed;
}

void output_abandon(struct output *output)
{
    if (output->stream)
        fclose(output->stream);
    remove_draft();
    free(output->path);
    free(output->draft_path);
    *output = (struct output){0};
}
