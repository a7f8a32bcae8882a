#include "export/existing.h"

#include "export/tables/relations.h"
#include "format/tape_reader.h"

#include <sqlite3.h>
#include <string.h>
#include <zlib.h>

enum { HEAD_BYTES = 4096 };

struct head {
    char bytes[HEAD_BYTES + 1];
    int size; /* -1 if it cannot be read */
};

static struct head read_head(const char *path)
{
    struct head head = {.size = -1};
    gzFile file = gzopen(path, "rbe");
    if (file) {
        head.size = gzread(file, head.bytes, HEAD_BYTES);
        head.size = head.size || gzdirect(file) ? head.size : -1;
        gzclose(file);
    }
    return head;
}

static bool begins_with(const struct head *head, const char *text)
{
    return strncmp(head->bytes, text, strlen(text)) == 0;
}

struct schema_count {
    size_t ours, others;
};

static int count_entry(void *context, int column_count, char **values, char **names)
{
    (void)column_count, (void)names;
    struct schema_count *count = context;
    const char *name = values[0] ? values[0] : "";
    bool is_ours = strcmp(name, "calls_by_launch") == 0;
    count->ours += is_ours;
    for (size_t i = 0; i < RELATION_COUNT; i++)
        is_ours |= strcmp(name, relations[i]->name) == 0;
    count->others += !is_ours;
    return 0;
}

/* One to which a user has added a table or a view is no longer only ours. */
static bool is_our_database(const char *path)
{
    sqlite3 *handle = NULL;
    struct schema_count count = {0};
    char *plain = text_format("%s%s", path[0] == '/' ? "" : "./", path); /* no "file:" URI */
    bool read = sqlite3_open_v2(plain, &handle, SQLITE_OPEN_READONLY, "unix-none") == SQLITE_OK &&
                sqlite3_exec(handle, "SELECT name FROM sqlite_master WHERE sql IS NOT NULL",
                             count_entry, &count, NULL) == SQLITE_OK;
    sqlite3_close(handle);
    free(plain);
    return read && count.ours && !count.others;
}

static bool is_json(const struct head *head)
{
    const char *at = head->bytes + (begins_with(head, "\xef\xbb\xbf") ? 3 : 0);
    at += strspn(at, " \t\r\n");
    return (*at == '{' || *at == '[') && strchr(" \t\r\n\"{[", at[1]);
}

/* The headers of rocprofv3, rocprof, Nsight Systems and Nsight Compute. */
static bool is_trace_as_csv(const struct head *head)
{
    static const char *const columns[] = {"Start_Timestamp", "BeginNs", "Start (ns)",
                                          "Kernel Name"};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (memmem(head->bytes, strcspn(head->bytes, "\n"), columns[i], strlen(columns[i])))
            return true;
    return false;
}

static bool is_binary(const struct head *head)
{
    return strlen(head->bytes) < (size_t)head->size || strpbrk(head->bytes, "\1\2\3\4\5\6");
}

const char *existing_describe(const char *path, const struct exporter *exporter)
{
    struct head head = read_head(path);
    if (head.size <= 0)
        return head.size ? "a file that cannot be read" : NULL;
    if (tape_reader_recognises((const unsigned char *)head.bytes, (size_t)head.size))
        return "a tape";
    if (begins_with(&head, "SQLite format 3"))
        return is_our_database(path) ? NULL : "a database that gputape did not write alone";
    for (const struct exporter *const *each = exporters; *each; each++)
        if ((*each)->beginning.size &&
            memcmp(head.bytes, (*each)->beginning.bytes, (*each)->beginning.size) == 0)
            return NULL;
    if (is_json(&head) || is_trace_as_csv(&head))
        return "a trace, or other data that gputape did not write";
    if (is_binary(&head))
        return "a trace, a database or other data that gputape did not write";
    /* As when the page's name is forgotten, and the first input is taken for it. */
    if (exporter->traits & EXPORTER_PAGE && exporter_for_path(path, &(struct error){0}) != exporter)
        return "no page";
    return NULL;
}
