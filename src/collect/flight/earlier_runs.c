#include "collect/flight/earlier_runs.h"

#include "base/macros.h"
#include "format/segment_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <regex.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first group is what stays through a restart, which may come on another host. */
#define RANKED_NAME "^(.*-rank[0-9]+-).*[0-9]{8}-[0-9]{6}-"
#define PLAIN_NAME "^(.*)[0-9]{8}-[0-9]{6}-"

/* Its length in a segment's name, or -1. */
static int lineage_length(const regex_t patterns[2], const char *name)
{
    regmatch_t groups[2];
    for (int i = 0; i < 2; i++)
        if (regexec(&patterns[i], name, 2, groups, 0) == 0)
            return (int)groups[1].rm_eo;
    return -1;
}

static void add_segment(struct earlier_runs *runs, char *path)
{
    struct stat status;
    /* An empty one may belong to a recorder that has not taken its lock yet. */
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        !status.st_size) {
        free(path);
        return;
    }
    int64_t written_ns = status.st_mtim.tv_sec * SECOND_NS + status.st_mtim.tv_nsec;
    VECTOR_PUSH(&runs->segments, (struct earlier_segment){path, written_ns, status.st_size});
}

static void list_lineage(struct earlier_runs *runs, const char *own_path)
{
    const char *own_name = strrchr(own_path, '/') + 1;
    char *parent = text_format("%.*s", (int)(own_name - own_path), own_path);
    regex_t patterns[2];
    regcomp(&patterns[0], RANKED_NAME, REG_EXTENDED);
    regcomp(&patterns[1], PLAIN_NAME, REG_EXTENDED);
    int length = lineage_length(patterns, own_name);
    DIR *folder = length < 0 ? NULL : opendir(parent);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strncmp(entry->d_name, own_name, (size_t)length) == 0 &&
            segment_file_stem_length(entry->d_name) &&
            lineage_length(patterns, entry->d_name) == length &&
            !segment_files_are_of_one_tape(entry->d_name, own_name))
            add_segment(runs, path_join(parent, entry->d_name));
    if (folder)
        closedir(folder);
    regfree(&patterns[0]);
    regfree(&patterns[1]);
    free(parent);
}

static bool is_unlocked(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool unlocked = descriptor >= 0 && flock(descriptor, LOCK_SH | LOCK_NB) == 0;
    if (descriptor >= 0)
        close(descriptor);
    return unlocked;
}

/* A writer locks its newest segment, and lets go only once it has made the next. */
static bool has_ended(const char *newest_path)
{
    char *next = segment_file_path(newest_path, segment_file_number(newest_path) + 1);
    bool ended = is_unlocked(newest_path) && access(next, F_OK) != 0;
    free(next);
    return ended;
}

static int by_path_downwards(const void *a, const void *b)
{
    return strverscmp(((const struct earlier_segment *)b)->path,
                      ((const struct earlier_segment *)a)->path);
}

static int newest_first(const void *a, const void *b)
{
    const struct earlier_segment *left = a, *right = b;
    int by_time = COMPARE(right->written_unix_ns, left->written_unix_ns);
    return by_time ? by_time : by_path_downwards(a, b);
}

struct earlier_runs earlier_runs_find(const char *own_path)
{
    struct earlier_runs all = {0}, ended = {0};
    list_lineage(&all, own_path);
    VECTOR_SORT(&all.segments, by_path_downwards);
    const char *newest = NULL;
    bool is_over = false;
    VECTOR_EACH (segment, &all.segments) {
        if (!newest || !segment_files_are_of_one_tape(newest, segment->path))
            is_over = has_ended(newest = segment->path);
        if (!is_over)
            continue;
        VECTOR_PUSH(&ended.segments,
                    (struct earlier_segment){text_copy(segment->path), segment->written_unix_ns,
                                             segment->bytes});
        ended.bytes += segment->bytes;
    }
    earlier_runs_free(&all);
    VECTOR_SORT(&ended.segments, newest_first);
    return ended;
}

static void unlink_oldest(struct earlier_runs *runs)
{
    struct earlier_segment *oldest = &runs->segments.items[--runs->segments.count];
    unlink(oldest->path);
    free(oldest->path);
    runs->bytes -= oldest->bytes;
}

void earlier_runs_shrink_to(struct earlier_runs *runs, int64_t bytes)
{
    while (runs->segments.count && runs->bytes > bytes)
        unlink_oldest(runs);
}

void earlier_runs_drop_before(struct earlier_runs *runs, int64_t unix_ns)
{
    while (runs->segments.count) {
        const struct earlier_segment *oldest = &runs->segments.items[runs->segments.count - 1];
        if (oldest->written_unix_ns >= unix_ns ||
            segment_files_are_of_one_tape(oldest->path, runs->segments.items[0].path))
            return;
        unlink_oldest(runs);
    }
}

void earlier_runs_free(struct earlier_runs *runs)
{
    VECTOR_EACH (segment, &runs->segments)
        free(segment->path);
    VECTOR_FREE(&runs->segments);
}
