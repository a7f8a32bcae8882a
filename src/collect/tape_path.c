#include "collect/tape_path.h"

#include "base/vector.h"
#include "format/segment_files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORD_BYTES = 64, MAX_TRIES = 100000 };

int tape_path_create_new(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

bool tape_path_make_folders(const char *folder)
{
    char *path = text_copy(folder);
    bool made = true;
    for (char *slash = path; made && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        made = mkdir(path, 0777) == 0 || errno == EEXIST || access(path, F_OK) == 0;
        *slash = '/';
    }
    free(path);
    return made;
}

static void append_word(struct buffer *name, const char *word, const char *enders)
{
    size_t length = strcspn(word += strspn(word, ".-"), enders);
    for (size_t i = 0; i < length && i < MAX_WORD_BYTES; i++)
        VECTOR_PUSH(name, isalnum((unsigned char)word[i]) || strchr("-.", word[i]) ? word[i] : '_');
    if (length)
        VECTOR_PUSH(name, '-');
}

/* Recorders that start together race for each name, and exactly one creates it. */
static int create_unique(const char *folder, const struct tape_naming *naming, char **path)
{
    struct buffer name = {0};
    const char *slash = strrchr(naming->program, '/');
    append_word(&name, slash ? slash + 1 : naming->program, "");
    char text[256] = "";
    if (naming->rank >= 0) {
        gethostname(text, sizeof text - 1);
        buffer_printf(&name, "rank%d-", naming->rank);
        append_word(&name, text, ".");
    }
    time_t now = time(NULL);
    strftime(text, sizeof text, "%Y%m%d-%H%M%S", localtime_r(&now, &(struct tm){0}));
    buffer_append_text(&name, text);
    /* A first segment is soon unlinked, and then no longer holds its name. */
    if (naming->segments)
        buffer_printf(&name, "-%d", (int)getpid());

    int descriptor = -1;
    size_t stem = name.count;
    errno = EEXIST;
    for (int try = 1; descriptor < 0 && errno == EEXIST && try <= MAX_TRIES; try++) {
        name.count = stem;
        if (try > 1)
            buffer_printf(&name, "-%d", try);
        buffer_append_text(&name, naming->segments ? FIRST_SEGMENT_SUFFIX : ".tape");
        free(*path);
        *path = path_join(folder, buffer_text(&name));
        descriptor = tape_path_create_new(*path);
    }
    VECTOR_FREE(&name);
    return descriptor;
}

/* Of recorders that race for a name, only the one that gets its file's lock goes on. */
static int create_locked(const char *path)
{
    int descriptor = tape_path_create_new(path);
    if (descriptor < 0 || tape_lock(descriptor, path))
        return descriptor;
    close(descriptor);
    errno = EBUSY;
    return -1;
}

static int replace(const char *path, struct old_tape *kept)
{
    struct old_tape old = {0};
    if (!old_tape_set_aside(&old, path))
        return -1;
    int descriptor = create_locked(old.path ? old.path : path);
    int failure = errno == EEXIST ? EBUSY : errno;
    if (descriptor < 0 && failure != EBUSY)
        old_tape_put_back(&old);
    else if (descriptor >= 0 && kept)
        *kept = old;
    else
        old_tape_delete(&old);
    errno = failure;
    return descriptor;
}

static int create_named(const struct tape_naming *naming)
{
    const char *path = naming->wanted;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    /* A device or a pipe holds nothing that could be lost. */
    if (exists && !S_ISREG(status.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (!exists && naming->force && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(path);
    return naming->force ? replace(path, naming->old) : create_locked(path);
}

int tape_path_create(const struct tape_naming *naming, char **path, struct error *error)
{
    const char *wanted = naming->wanted;
    struct stat status;
    int descriptor = -1;
    *path = NULL;
    if (wanted && (naming->segments || wanted[strlen(wanted) - 1] == '/')) {
        char *folder = path_join(wanted, "");
        descriptor = tape_path_make_folders(folder) ? create_unique(folder, naming, path) : -1;
        free(folder);
    } else if (!wanted || (stat(wanted, &status) == 0 && S_ISDIR(status.st_mode))) {
        descriptor = create_unique(wanted, naming, path);
    } else {
        *path = text_copy(wanted);
        descriptor = create_named(naming);
    }
    if (descriptor >= 0)
        return descriptor;

    if (errno == EBUSY || (errno == EEXIST && tape_has_writer(*path)))
        error_set(error,
                  "another recorder is writing %s; name a folder, as in -o run/, to give each its "
                  "own tape",
                  *path);
    else if (errno == EEXIST)
        error_set(error, "%s exists; replace it with --force, or name a folder to get a new name",
                  *path);
    else
        error_set(error, "cannot create %s: %s", *path ? *path : wanted, strerror(errno));
    free(*path);
    *path = NULL;
    return -1;
}
