/* Loads tools, and takes each through configure, initialise and finalise. */
#include "runtime/tools/tools.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#define EXIT_STEP_NS (2 * SECOND_NS)

int gtrt_tool_count;
struct tool tools[MAX_TOOLS];
_Atomic uint32_t wanted_kinds;

static pthread_mutex_t lifecycle_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t places_used;
static _Atomic uint32_t working_generation; /* the process in which the threads run */

struct tool *handle_tool(uint64_t handle, enum handle_sort sort)
{
    tools_catch_up();
    uint64_t place = handle >> 16 & UINT16_MAX;
    bool is_of_sort = handle >> 32 == sort && place < MAX_TOOLS &&
                      (sort != HANDLE_TOOL || !handle_position(handle));
    int phase = is_of_sort ? atomic_load(&tools[place].phase) : TOOL_NONE;
    if (phase == TOOL_INITIALISING || phase == TOOL_RUNNING)
        return &tools[place];
    status_set(GPUTAPE_INVALID, phase == TOOL_GONE ? "the handle is stale: its tool has ended"
                                                   : "the handle is 0, or not of the sort wanted");
    return NULL;
}

static int configure(gputape_configure_function *function, struct tool **configured)
{
    for (uint32_t i = 0; i < places_used; i++)
        if (tools[i].configure == function && atomic_load(&tools[i].phase) != TOOL_GONE)
            return status_set(GPUTAPE_REFUSED, "the tool %s is loaded already", tools[i].name);
    if (places_used == MAX_TOOLS)
        return status_set(GPUTAPE_REFUSED, "a process has at most %d tools", MAX_TOOLS);
    struct tool *tool = &tools[places_used];
    callback_depth++;
    const struct gputape_tool_options *options = function(GPUTAPE_TOOL_VERSION);
    callback_depth--;
    if (!options)
        return status_set(GPUTAPE_REFUSED, "the tool declined");
    if (options->size >= offsetof(struct gputape_tool_options, name) &&
        options->version > GPUTAPE_TOOL_VERSION)
        return status_set(GPUTAPE_TOO_NEW,
                          "the tool needs version %u of the tool API and this gputape has %d; "
                          "upgrade gputape",
                          options->version, GPUTAPE_TOOL_VERSION);
    int status = options_copy(&tool->options, sizeof tool->options, options, "tool options");
    if (status != GPUTAPE_OK)
        return status;
    snprintf(tool->name, sizeof tool->name, "%s",
             tool->options.name ? tool->options.name : "(unnamed)");
    tool->configure = function;
    *configured = &tools[places_used++];
    return GPUTAPE_OK;
}

static int initialise(struct tool *tool)
{
    if (!gtrt_has_tools())
        kept_start();
    /* What was defined before the first tool was not kept, and must be defined again. */
    if (!__atomic_fetch_add(&gtrt_tool_count, 1, __ATOMIC_RELEASE))
        definitions_forget();
    tool->initialiser = pthread_self();
    atomic_store(&tool->phase, TOOL_INITIALISING);
    int status = buffers_prepare(tool), result = 0;
    callback_depth++;
    if (status == GPUTAPE_OK && tool->options.initialise)
        result = tool->options.initialise(handle_make(HANDLE_TOOL, tool, 0), tool->options.user);
    callback_depth--;
    if (result)
        status =
            status_set(GPUTAPE_REFUSED, "the tool %s gave up with status %d", tool->name, result);
    atomic_store(&tool->phase, status == GPUTAPE_OK ? TOOL_RUNNING : TOOL_GONE);
    if (status == GPUTAPE_OK)
        atomic_fetch_or(&wanted_kinds, tool->kinds);
    else
        registrations_remove_all(tool, clock_monotonic_ns() + EXIT_STEP_NS);
    return status;
}

static void *finalise(void *argument)
{
    const struct tool *tool = argument;
    callback_depth++;
    tool->options.finalise(tool->options.user);
    callback_depth--;
    return NULL;
}

/* On a thread of its own, since only so can the wait for it have a limit. */
static void finalise_within_limit(struct tool *tool)
{
    pthread_t thread;
    if (!tool->options.finalise)
        return;
    if (thread_create(&thread, GPUTAPE_COMPONENT_TOOLS, "gputape-final", finalise, tool) != 0)
        finalise(tool);
    else if (!thread_join_by(thread, clock_monotonic_ns() + EXIT_STEP_NS))
        gtrt_note(NOTE_WARNING, "The tool %s did not finish finalising in time.", tool->name);
}

/* All are asked first, so that a stuck tool takes no time from the others. */
static bool flush_tools(int64_t deadline_ns)
{
    bool done = true;
    pending_catch_up();
    for (struct tool *tool = tools; tool < tools + MAX_TOOLS; tool++)
        if (atomic_load(&tool->phase) == TOOL_RUNNING)
            buffers_flush_all(tool, 0);
    for (struct tool *tool = tools; tool < tools + MAX_TOOLS; tool++) {
        if (atomic_load(&tool->phase) == TOOL_RUNNING && !buffers_flush_all(tool, deadline_ns)) {
            gtrt_note(NOTE_WARNING, "The tool %s did not take its last records in time.",
                      tool->name);
            done = false;
        }
    }
    return done;
}

bool gtrt_tools_flush(int64_t deadline_ns)
{
    BE_A_GUEST;
    return !callback_depth && flush_tools(deadline_ns);
}

static void end_tools(void)
{
    BE_A_GUEST;
    /* A forked child that never recorded has nothing to say that its parent will not. */
    uint32_t generation = gtrt_generation();
    if (!atomic_compare_exchange_strong(&working_generation, &generation, 0))
        return;
    if (!callback_depth)
        backends_flush(clock_monotonic_ns() + EXIT_STEP_NS);
    flush_tools(clock_monotonic_ns() + EXIT_STEP_NS);
    bool running[MAX_TOOLS];
    int64_t deadline_ns;
    for (size_t i = MAX_TOOLS; i-- > 0;) {
        if (!(running[i] = atomic_load(&tools[i].phase) == TOOL_RUNNING))
            continue;
        deadline_ns = clock_monotonic_ns() + EXIT_STEP_NS / 4;
        atomic_store(&tools[i].phase, TOOL_GONE);
        buffers_stop_delivery(&tools[i], deadline_ns);
        registrations_remove_all(&tools[i], deadline_ns);
        finalise_within_limit(&tools[i]);
    }
    deadline_ns = clock_monotonic_ns() + EXIT_STEP_NS / 4;
    for (size_t i = 0; i < MAX_TOOLS; i++)
        if (running[i])
            buffers_join_threads(&tools[i], deadline_ns);
}

/* The handler comes after the tools' own, so that it runs before they are torn down. */
static void set_going(uint32_t first_place)
{
    atomic_store(&working_generation, gtrt_generation());
    for (uint32_t i = first_place; i < places_used; i++)
        if (atomic_load(&tools[i].phase) == TOOL_RUNNING)
            buffers_start_threads(&tools[i]);
    if (first_place < places_used)
        atexit(end_tools);
}

static int find_entry_point(const char *path, gputape_configure_function **function)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return status_set(GPUTAPE_REFUSED, "%s", dlerror());
    *function = (gputape_configure_function *)dlsym(library, "gputape_tool_configure");
    return *function
               ? GPUTAPE_OK
               : status_set(GPUTAPE_REFUSED, "%s does not export gputape_tool_configure", path);
}

/* All are configured before any is initialised, and no thread starts until all are. */
static void load_listed(const char *list)
{
    for (size_t length; *list; list += length + (list[length] == ':')) {
        char path[PATH_MAX];
        length = strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s", (int)length, list);
        gputape_configure_function *function = NULL;
        struct tool *tool;
        if (length && (find_entry_point(path, &function) != GPUTAPE_OK ||
                       configure(function, &tool) != GPUTAPE_OK))
            gtrt_note(NOTE_WARNING, "The tool %s was not loaded: %s.", path, gputape_last_error());
    }
    for (uint32_t i = 0; i < places_used; i++)
        if (initialise(&tools[i]) != GPUTAPE_OK)
            gtrt_note(NOTE_WARNING, "A tool was not loaded: %s.", gputape_last_error());
}

void tools_start(void)
{
    static bool started;
    const char *list = gtrt_setting(TOOLS_VARIABLE);
    if (started) {
        lifecycle_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        registrations_after_fork();
        if (places_used)
            pending_after_fork();
        for (uint32_t i = 0; i < places_used; i++)
            buffers_after_fork(&tools[i]);
    } else if (list) {
        load_listed(list);
    }
    started = true;
    set_going(0);
}

static int add_tool(gputape_configure_function *function)
{
    if (!gtrt_has_tools() && definitions_have_device())
        return status_set(GPUTAPE_LOCKED, "configuration locked: the first tool must be registered "
                                          "before the program's first recorded GPU work");
    struct tool *tool = NULL;
    int status = configure(function, &tool);
    if (tool && (status = initialise(tool)) == GPUTAPE_OK)
        set_going((uint32_t)(tool - tools));
    return status;
}

int gputape_tool_register(gputape_configure_function *function)
{
    BE_A_GUEST;
    if (!function)
        return status_set(GPUTAPE_INVALID, "there is no configure function");
    if (callback_depth)
        return status_set(GPUTAPE_WOULD_DEADLOCK, "a tool cannot be added from a callback");
    int status = connection_ensure();
    if (status != GPUTAPE_OK)
        return status;
    if (!lock_within(&lifecycle_lock, timeout_ns_of(-1)))
        return status_set(GPUTAPE_UNAVAILABLE, "another tool has not finished initialising");
    status = add_tool(function);
    pthread_mutex_unlock(&lifecycle_lock);
    backends_update();
    if (status == GPUTAPE_OK)
        late_attach();
    return status;
}

int gputape_tool_load(const char *path)
{
    BE_A_GUEST;
    gputape_configure_function *function = NULL;
    int status =
        path ? find_entry_point(path, &function) : status_set(GPUTAPE_INVALID, "there is no path");
    return status == GPUTAPE_OK ? gputape_tool_register(function) : status;
}
