#include "collect/costs/cost_keeper.h"

#include "base/hash.h"
#include "collect/costs/calibration.h"
#include "format/afterword.h"
#include "format/dependency.h"
#include "tracker/tracker.h"

#include <string.h>
#include <unistd.h>

/* Each setup takes seconds. Any further ones have their turn after a later run. */
enum { MOST_WANTED = 2, MOST_TAPES = 64 };

struct wanted_setup {
    struct cost_setup setup;
    const char *device_id, *library;
};

struct finished_tape {
    const char *path;
    uint32_t id;
};

struct cost_keeper {
    struct cost_cache cache;
    struct arena texts;
    VECTOR(struct wanted_setup) wanted;
    VECTOR(struct finished_tape) tapes;
};

struct cost_keeper *cost_keeper_open(void)
{
    const char *choice = getenv(COSTS_VARIABLE);
    if (choice && strcmp(choice, "off") == 0)
        return NULL;
    struct cost_keeper *keeper = NEW(struct cost_keeper);
    cost_cache_read(&keeper->cache);
    return keeper;
}

static const char *text_of_name(const struct traced_process *traced, uint32_t id)
{
    const struct record *name = definitions_get(splitter_definitions(traced->splitter), id);
    return name && name->kind == RECORD_name ? RECORD_BYTES(RECORD_AS(name, name)) : "";
}

static const char *property_of(void *context, const char *key)
{
    const struct traced_process *traced = context;
    const struct process_state *process =
        map_get(&splitter_tracker(traced->splitter)->processes_by_id, traced->process);
    uint32_t key_id = definitions_text(splitter_definitions(traced->splitter), key);
    uintptr_t value =
        process ? (uintptr_t)map_get(&process->properties, (uint64_t)traced->process << 32 | key_id)
                : 0;
    return value ? text_of_name(traced, (uint32_t)(value - 1)) : NULL;
}

static uint64_t hash_of(const struct cost_setup *setup)
{
    const char *texts[] = {setup->device, setup->engine, setup->graphs, setup->driver,
                           setup->version};
    uint64_t hash = setup->api;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = hash_bytes(hash, texts[i], strlen(texts[i]));
    return hash;
}

static void want(struct cost_keeper *keeper, struct wanted_setup wanted)
{
    VECTOR_EACH (known, &keeper->wanted)
        if (hash_of(&known->setup) == hash_of(&wanted.setup))
            return;
    if (keeper->wanted.count == MOST_WANTED)
        return;
    const char **texts[] = {&wanted.setup.device, &wanted.setup.engine,  &wanted.setup.graphs,
                            &wanted.setup.driver, &wanted.setup.version, &wanted.device_id,
                            &wanted.library};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = *texts[i] ? arena_copy(&keeper->texts, *texts[i], strlen(*texts[i])) : "";
    VECTOR_PUSH(&keeper->wanted, wanted);
}

/* An empty value takes back what held for the process's earlier setup. */
static void tell(struct traced_process *traced, enum api api, const char *name, const char *value)
{
    char key[64];
    snprintf(key, sizeof key, COST_KEY_START "%s.%s", api_name(api), name);
    if (*value || property_of(traced, key))
        traced_process_set_property(traced, key, value);
}

static void tell_figures(struct traced_process *traced, enum api api,
                         const struct cost_figures *figures)
{
    for (enum cost cost = 0; cost < COST_COUNT; cost++) {
        char value[48] = "";
        if (figures->of[cost].is_known)
            snprintf(value, sizeof value, "%lld %lld", (long long)figures->of[cost].ns,
                     (long long)figures->of[cost].error_ns);
        tell(traced, api, cost_name(cost), value);
    }
}

static void visit_api(struct cost_keeper *keeper, struct traced_process *traced, enum api api)
{
    const struct record *found =
        definitions_get(splitter_definitions(traced->splitter), traced->first_devices[api]);
    char key[64];
    snprintf(key, sizeof key, "%s" DEPENDENCIES_KEY_ENDING, api_name(api));
    if (!found || found->kind != RECORD_device || !property_of(traced, key))
        return;
    const struct device_record device = *RECORD_AS(device, found);
    struct cost_setup setup =
        cost_setup_of(api, text_of_name(traced, device.name), property_of, traced);
    if (traced->cost_setups[api] == hash_of(&setup))
        return;
    traced->cost_setups[api] = hash_of(&setup);
    struct cost_figures figures;
    enum cost_finding finding = cost_cache_find(&keeper->cache, &setup, &figures);
    tell_figures(traced, api, &figures);
    if (finding == COSTS_ABSENT || finding == COSTS_SIMILAR)
        want(keeper, (struct wanted_setup){
                         setup, text_of_name(traced, device.uuid ? device.uuid : device.name),
                         api == API_CUDA ? property_of(traced, "cuda.library") : NULL});
}

void cost_keeper_visit(struct cost_keeper *keeper, struct traced_process *traced)
{
    if (!keeper || !traced->has_new_facts)
        return;
    traced->has_new_facts = false;
    for (enum api api = 0; api < API_COUNT; api++)
        if (traced->first_devices[api])
            visit_api(keeper, traced, api);
}

void cost_keeper_note_tape(struct cost_keeper *keeper, const char *path, uint32_t tape_id)
{
    if (keeper && keeper->wanted.count && keeper->tapes.count < MOST_TAPES)
        VECTOR_PUSH(&keeper->tapes, (struct finished_tape){
                                        arena_copy(&keeper->texts, path, strlen(path)), tape_id});
}

static void note_failure(const struct cost_setup *setup)
{
    struct error ignored;
    int lock = cost_cache_lock(&ignored);
    if (lock < 0)
        return;
    cost_cache_store(setup, NULL, &ignored);
    close(lock);
}

/* Returns false, with the reason, unless the cache has the setup afterwards. */
static bool measure(struct cost_keeper *keeper, const struct wanted_setup *wanted, bool announces,
                    struct cost_figures *figures, struct error *error)
{
    const struct cost_setup *setup = &wanted->setup;
    cost_cache_read(&keeper->cache);
    if (cost_cache_find(&keeper->cache, setup, figures) == COSTS_FOUND)
        return true;
    char *library = text_format("--library=%s=%s", api_name(setup->api), wanted->library);
    char *options[3] = {0}, **option = options;
    if (strcmp(setup->engine, "light") == 0)
        *option++ = CALIBRATION_LIGHT_OPTION;
    else if (*wanted->library)
        *option++ = library;
    if (strcmp(setup->graphs, "whole") == 0)
        *option = "--graphs=whole";
    enum calibration_result result = calibration_run(
        &(struct calibration){setup->api, wanted->device_id, options, announces}, figures, error);
    free(library);
    cost_cache_read(&keeper->cache);
    if (cost_cache_find(&keeper->cache, setup, figures) == COSTS_FOUND)
        return true;
    if (result == CALIBRATION_DONE)
        error_set(error, "the trials could not be recorded as the program was");
    if (result != CALIBRATION_PUT_OFF)
        note_failure(setup);
    return false;
}

/* A tape's own facts are for all its processes, so two setups of one API cannot both be told. */
static bool is_only_one_of_its_api(const struct cost_keeper *keeper,
                                   const struct wanted_setup *wanted)
{
    VECTOR_EACH (other, &keeper->wanted)
        if (other != wanted && other->setup.api == wanted->setup.api)
            return false;
    return true;
}

static void measure_all(struct cost_keeper *keeper, bool announces)
{
    struct buffer facts = {0};
    VECTOR_EACH (wanted, &keeper->wanted) {
        struct cost_figures figures;
        struct error error;
        enum api api = wanted->setup.api;
        if (!calibration_knows(api))
            continue;
        if (!measure(keeper, wanted, announces, &figures, &error))
            buffer_printf(&facts, COST_KEY_START "%s.missing=%s\n", api_name(api), error.text);
        else if (is_only_one_of_its_api(keeper, wanted))
            cost_figures_print(&figures, api, &facts);
    }
    VECTOR_EACH (tape, &keeper->tapes)
        if (facts.count)
            afterword_append(tape->path, tape->id, buffer_text(&facts));
    VECTOR_FREE(&facts);
}

void cost_keeper_close(struct cost_keeper *keeper, bool measures, bool announces)
{
    if (!keeper)
        return;
    if (measures && keeper->tapes.count)
        measure_all(keeper, announces);
    cost_cache_free(&keeper->cache);
    arena_free(&keeper->texts);
    VECTOR_FREE(&keeper->wanted);
    VECTOR_FREE(&keeper->tapes);
    free(keeper);
}
