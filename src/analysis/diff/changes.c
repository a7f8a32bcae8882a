/* What differed around the two runs: versions, devices, ranks and ways of recording. */
#include "analysis/diff/diff.h"
#include "analysis/provenance.h"
#include "format/costs.h"

#include <string.h>

struct fact {
    const char *key;
    const char *values[SIDES];
};

struct facts {
    struct dictionary by_key;
    VECTOR(struct fact *) all;
    struct arena arena;
};

/* The first value of a key on a side holds. */
static void note(struct facts *facts, enum side side, const char *key, const char *value)
{
    struct dictionary_entry *entry = dictionary_enter(&facts->by_key, key, strlen(key));
    struct fact *fact = entry->value;
    if (!fact) {
        fact = entry->value = ARENA_NEW(&facts->arena, struct fact);
        fact->key = entry->key;
        VECTOR_PUSH(&facts->all, fact);
    }
    if (!fact->values[side] && *value)
        fact->values[side] = arena_copy(&facts->arena, value, strlen(value));
}

/* These differ between any two runs. */
static bool is_incidental(const char *key)
{
    static const char *const words[] = {"job", "host", "rank", "id", "sources", "recordings"};
    const char *last = key + strlen(key);
    while (last > key && last[-1] != '.' && last[-1] != '_')
        last--;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcmp(last, words[i]) == 0)
            return true;
    return strncmp(key, COST_KEY_START, strlen(COST_KEY_START)) == 0;
}

static void note_properties(struct facts *facts, enum side side, const struct property *properties)
{
    for (; properties; properties = properties->next)
        if (!is_incidental(properties->key->text))
            note(facts, side, properties->key->text, properties->value->text);
}

static void note_side(struct facts *facts, enum side side, const struct diff_side *each)
{
    const struct timeline *timeline = each->analysis->timeline;
    struct buffer text = {0};
    size_t devices = 0;
    describe_places(&text, timeline);
    note(facts, side, "host", buffer_text(&text));
    for (size_t i = 0; i < each->busy->by_device.count; i++) {
        const struct device *device = each->busy->by_device.items[i].device;
        devices += device != NULL;
        if (device)
            note(facts, side, "device", device->name->text);
    }
    text.count = 0;
    buffer_printf(&text, "%zu", devices);
    note(facts, side, "devices", buffer_text(&text));
    VECTOR_FREE(&text);
    for (size_t i = 0; i < timeline_input_count(timeline); i++)
        note_properties(facts, side, timeline_input(timeline, i)->properties);
    for (uint32_t index = 1; index <= timeline_count(timeline, FIELD_PROCESS); index++)
        note_properties(facts, side, timeline_process(timeline, index)->properties);
}

void diff_changes(struct diff *diff)
{
    static const struct column columns[] = {{"what", "what", COLUMN_TEXT},
                                            {"before", "before", COLUMN_TEXT},
                                            {"after", "after", COLUMN_TEXT}};
    struct facts facts = {0};
    for (enum side side = BEFORE; side < SIDES; side++)
        note_side(&facts, side, &diff->sides[side]);
    diff->changes = table_new("Also changed", columns, COUNT_OF(columns));
    VECTOR_EACH (fact, &facts.all) {
        const char *before = (*fact)->values[BEFORE], *after = (*fact)->values[AFTER];
        if (strcmp(before ? before : "", after ? after : "") == 0)
            continue;
        struct row *row = table_add_row(diff->changes);
        row_set_text(row, 0, (*fact)->key);
        row_set_text(row, 1, before);
        row_set_text(row, 2, after);
    }
    dictionary_free(&facts.by_key);
    VECTOR_FREE(&facts.all);
    arena_free(&facts.arena);
}
