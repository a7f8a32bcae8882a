#include "backends/children/additions.h"

#include "format/additions.h"
#include "format/requests.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

/* The room is on the stack of whichever thread starts the child. */
enum { MOST_KEPT_BYTES = 16 << 10, MOST_ADDITIONS = 96, MOST_ROOM_BYTES = 24 << 10 };

struct addition {
    enum addition_place place;
    char separator;
    char *entry;
    size_t name_length; /* with its '=' */
};

/* Copies, since the program may clear its environment or write its title over it. */
static char kept[MOST_KEPT_BYTES];
static size_t kept_bytes;
static struct addition additions[MOST_ADDITIONS];
static size_t addition_count;
static const char *collector, *own_path;
static char own_name[64];

static bool begins(const char *text, const char *beginning)
{
    return strncmp(text, beginning, strlen(beginning)) == 0;
}

static bool keep(enum addition_place place, char separator, const char *entry, size_t length)
{
    const char *equals = memchr(entry, '=', length);
    if (!equals || addition_count == MOST_ADDITIONS || length >= sizeof kept - kept_bytes)
        return false;
    additions[addition_count++] =
        (struct addition){place, place == ADDITION_IF_UNSET ? 0 : separator,
                          memcpy(kept + kept_bytes, entry, length), (size_t)(equals - entry) + 1};
    kept_bytes += length + 1;
    return true;
}

static bool keep_listed(const char *list)
{
    for (const char *end; (end = strchr(list, ADDITION_END)); list = end + 1)
        if (end - list < 2 || !keep(list[0], list[1], list + 2, (size_t)(end - list) - 2))
            return false;
    return true;
}

__attribute__((constructor)) static void keep_additions(void)
{
    bool whole = true;
    for (char **entry = environ; entry && *entry && whole; entry++) {
        if (begins(*entry, OWN_VARIABLE_PREFIX))
            whole = keep(ADDITION_IF_UNSET, 0, *entry, strlen(*entry));
        if (whole && begins(*entry, COLLECTOR_VARIABLE "="))
            collector = additions[addition_count - 1].entry + strlen(COLLECTOR_VARIABLE "=");
        if (whole && begins(*entry, ADDITIONS_VARIABLE "="))
            whole = keep_listed(*entry + strlen(ADDITIONS_VARIABLE "="));
    }
    snprintf(own_name, sizeof own_name, "%s", program_invocation_short_name);
    Dl_info library;
    if (whole && collector && dladdr(kept, &library))
        own_path = library.dli_fname;
}

const char *additions_collector(void)
{
    return collector;
}

static bool is_for(const struct addition *addition, const char *entry)
{
    return strncmp(entry, addition->entry, addition->name_length) == 0;
}

/* After a change of root or of user, the child's loader would complain of our libraries. */
static bool is_in_reach(void)
{
    int saved_errno = errno;
    bool in_reach = own_path && access(own_path, R_OK) == 0;
    errno = saved_errno;
    return in_reach;
}

static size_t count_entries(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return count;
}

/* Its value, or NULL. */
static const char *find(char *const *environment, const char *name, size_t name_length)
{
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, name_length) == 0)
            return *environment + name_length;
    return NULL;
}

static const char *collector_in(char *const *environment)
{
    return find(environment, COLLECTOR_VARIABLE "=", strlen(COLLECTOR_VARIABLE "="));
}

static bool is_replaced_list(const struct addition *addition, const char *theirs)
{
    return addition->separator && theirs && *theirs &&
           !strstr(theirs, addition->entry + addition->name_length);
}

static bool needs_additions(char *const *environment, char *const *arguments)
{
    const char *their_collector = collector_in(environment);
    if (!their_collector || !*their_collector)
        return !their_collector;
    /* A program may start itself again until a list is just as it has set it. */
    if (!arguments || !*arguments ||
        strncmp(basename(*arguments), own_name, sizeof own_name - 1) == 0)
        return false;
    for (const struct addition *each = additions; each < additions + addition_count; each++)
        if (each->separator &&
            is_replaced_list(each, find(environment, each->entry, each->name_length)))
            return true;
    return false;
}

size_t additions_room(char *const *environment, char *const *arguments)
{
    if (!needs_additions(environment, arguments))
        return 0;
    size_t count = count_entries(environment);
    size_t bytes = (count + addition_count + 2) * sizeof(char *);
    /* Each addition to a list writes that list anew. */
    for (const struct addition *each = additions; each < additions + addition_count; each++) {
        for (size_t i = 0; each->separator && i < count; i++)
            bytes += is_for(each, environment[i]) ? strlen(environment[i]) + 1 : 0;
        for (const struct addition *before = additions; each->separator && before <= each; before++)
            bytes += is_for(each, before->entry) ? strlen(before->entry) + 1 : 0;
    }
    return bytes <= MOST_ROOM_BYTES && is_in_reach() ? bytes / sizeof(char *) : 0;
}

/* Returns the end of what it has written. */
static char *join(char *text, const struct addition *addition, const char *theirs)
{
    const char *ours = addition->entry + addition->name_length;
    bool ours_first = addition->place == ADDITION_FIRST;
    text =
        stpcpy(mempcpy(text, addition->entry, addition->name_length), ours_first ? ours : theirs);
    *text++ = addition->separator;
    return stpcpy(text, ours_first ? theirs : ours) + 1;
}

char *const *additions_apply(char *const *environment, char **room)
{
    size_t count = count_entries(environment);
    /* Whoever passes the collector on has left out anything else on purpose. */
    bool is_own_environment = !collector_in(environment);
    char *text = (char *)(room + count + addition_count + 1);
    for (size_t i = 0; i < count; i++)
        room[i] = environment[i];
    for (const struct addition *each = additions; each < additions + addition_count; each++) {
        size_t at = 0;
        while (at < count && !is_for(each, room[at]))
            at++;
        const char *theirs = at < count ? room[at] + each->name_length : "";
        if (!*theirs && is_own_environment) {
            count += at == count;
            room[at] = each->entry;
        } else if (is_replaced_list(each, theirs)) {
            room[at] = text;
            text = join(text, each, theirs);
        }
    }
    room[count] = NULL;
    return room;
}
