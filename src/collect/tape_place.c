#include "collect/tape_place.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "collect/old_tape.h"
#include "collect/tape_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>

#define CHECK_EVERY_NS SECOND_NS

enum { COPY_STEP_BYTES = 1 << 30 };

/* NULL unless it is a regular file that has a name. NFS renames one that is deleted while open. */
static char *path_of(int descriptor)
{
    char link[32];
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    char *path =
        fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? realpath(link, NULL) : NULL;
    if (path && strncmp(strrchr(path, '/'), "/.nfs", strlen("/.nfs")) != 0)
        return path;
    free(path);
    return NULL;
}

void tape_place_note(struct tape_place *place, int descriptor)
{
    char *path = path_of(descriptor);
    bool has_moved = place->has_moved || (path && place->path && strcmp(path, place->path) != 0);
    free(place->path);
    *place = (struct tape_place){.path = path, .has_moved = has_moved && path};
}

/* If another file has taken the name, the tape gets a new one beside it. */
static int create_again(const struct tape_place *place, bool at_end)
{
    const char *name = strrchr(place->path, '/') + 1;
    char *folder = text_format("%.*s", (int)(name - place->path), place->path), *path = NULL;
    int descriptor =
        !at_end || tape_path_make_folders(folder) ? tape_path_create_new(place->path) : -1;
    if (descriptor < 0 && errno == EEXIST && at_end)
        descriptor =
            tape_path_create(&(struct tape_naming){folder, name, -1}, &path, &(struct error){0});
    free(path);
    free(folder);
    return descriptor;
}

static int copy_back(struct tape_place *place, int *descriptor, bool at_end)
{
    int copy = create_again(place, at_end);
    if (copy < 0)
        return errno;
    char *path = path_of(copy);
    ssize_t size = path && tape_lock(copy, path) ? 1 : -1;
    for (off_t offset = 0; size > 0;)
        size = sendfile(copy, *descriptor, &offset, COPY_STEP_BYTES);
    int failure = size < 0 ? errno : 0;
    if (failure && path && file_is_at(copy, path))
        unlink(path);
    close(failure ? copy : *descriptor);
    if (!failure)
        tape_place_note(place, *descriptor = copy);
    free(path);
    return failure;
}

int tape_place_keep(struct tape_place *place, int *descriptor, bool at_end)
{
    int64_t now_ns = clock_monotonic_ns();
    if (!place->path || (!at_end && now_ns < place->next_check_ns))
        return 0;
    place->next_check_ns = now_ns + CHECK_EVERY_NS;
    char *path = path_of(*descriptor);
    bool is_deleted = !path, is_due = at_end || place->was_deleted;
    free(path);
    place->was_deleted = is_deleted;
    if (!is_deleted && at_end)
        tape_place_note(place, *descriptor);
    int failure = is_deleted && is_due ? copy_back(place, descriptor, at_end) : 0;
    return at_end ? failure : 0;
}
