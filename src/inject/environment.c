#include "inject/environment.h"

#include "format/additions.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

void environment_copy(struct environment *environment, char *const *entries)
{
    for (; entries && *entries; entries++)
        VECTOR_PUSH(&environment->entries, text_copy(*entries));
}

void environment_free(struct environment *environment)
{
    VECTOR_EACH (entry, &environment->entries)
        free(*entry);
    VECTOR_FREE(&environment->entries);
    VECTOR_FREE(&environment->additions);
}

static char **find(const struct environment *environment, const char *name)
{
    size_t length = strlen(name);
    VECTOR_EACH (entry, &environment->entries)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return entry;
    return NULL;
}

const char *environment_get(const struct environment *environment, const char *name)
{
    char **entry = find(environment, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

static void put(struct environment *environment, const char *name, const char *value)
{
    char **entry = find(environment, name), *text = text_format("%s=%s", name, value);
    if (entry) {
        free(*entry);
        *entry = text;
    } else {
        VECTOR_PUSH(&environment->entries, text);
    }
}

static void note_addition(struct environment *environment, enum addition_place place,
                          char separator, const char *name, const char *value)
{
    if (strncmp(name, OWN_VARIABLE_PREFIX, strlen(OWN_VARIABLE_PREFIX)) != 0)
        buffer_printf(&environment->additions, "%c%c%s=%s%c", place, separator, name, value,
                      ADDITION_END);
}

void environment_set(struct environment *environment, const char *name, const char *value)
{
    note_addition(environment, ADDITION_IF_UNSET, '-', name, value);
    put(environment, name, value);
}

void environment_set_default(struct environment *environment, const char *name, const char *value)
{
    const char *given = environment_get(environment, name);
    note_addition(environment, ADDITION_IF_UNSET, '-', name, value);
    if (!given || !*given)
        put(environment, name, value);
}

void environment_list_additions(struct environment *environment)
{
    put(environment, ADDITIONS_VARIABLE, buffer_text(&environment->additions));
}

static bool is_listed(const char *list, const char *value, char separator)
{
    size_t length = strlen(value);
    for (const char *at = list; length && (at = strstr(at, value)); at++)
        if ((at == list || at[-1] == separator) && (!at[length] || at[length] == separator))
            return true;
    return false;
}

static void extend(struct environment *environment, const char *name, const char *value,
                   char separator, bool first)
{
    const char *list = environment_get(environment, name);
    note_addition(environment, first ? ADDITION_FIRST : ADDITION_LAST, separator, name, value);
    if (!list || !*list) {
        put(environment, name, value);
    } else if (!is_listed(list, value, separator)) {
        char *joined = text_format("%s%c%s", first ? value : list, separator, first ? list : value);
        put(environment, name, joined);
        free(joined);
    }
}

void environment_prepend(struct environment *environment, const char *name, const char *value,
                         char separator)
{
    extend(environment, name, value, separator, true);
}

void environment_append(struct environment *environment, const char *name, const char *value,
                        char separator)
{
    extend(environment, name, value, separator, false);
}

/* The user's own come first: a sanitizer's runtime, for one, insists on that. */
void environment_preload(struct environment *environment, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash && strchr(path, ' ')) {
        char *folder = text_format("%.*s", (int)(slash - path), path);
        environment_append(environment, "LD_LIBRARY_PATH", folder, ':');
        free(folder);
        path = slash + 1;
    }
    /* AddressSanitizer refuses to start a program that has anything preloaded before it. */
    const char *others = environment_get(environment, "LD_PRELOAD");
    if (!others || !*others)
        environment_prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0", ':');
    environment_append(environment, "LD_PRELOAD", path, ':');
}

char **environment_entries(struct environment *environment)
{
    VECTOR_RESERVE(&environment->entries, environment->entries.count + 1);
    environment->entries.items[environment->entries.count] = NULL;
    return environment->entries.items;
}

char *installed_file(const char *name)
{
    char root[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", root, sizeof root - 1);
    root[length > 0 ? length : 0] = 0;
    for (int level = 0; level < 2 && strrchr(root, '/'); level++)
        *strrchr(root, '/') = 0;
    char *path = text_format("%s/lib/gputape/%s", root, name);
    if (access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}
