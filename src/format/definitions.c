#include "format/definitions.h"

#include <string.h>

static const char cut_mark[] = "[cut]";

/* The scratch buffer as a zeroed record, so that padding cannot tell equal contents apart. */
static struct record *blank(struct definitions *definitions, unsigned kind, size_t size)
{
    size = record_padded(size);
    VECTOR_RESERVE(&definitions->scratch, size);
    struct record *record = memset(definitions->scratch.items, 0, size);
    *record = (struct record){(uint16_t)kind, (uint16_t)(size / RECORD_ALIGNMENT)};
    return record;
}

static uint32_t take_id(struct definitions *definitions)
{
    if (definitions->free_ids.count)
        return definitions->free_ids.items[--definitions->free_ids.count];
    return definitions->by_id.count ? (uint32_t)definitions->by_id.count : 1;
}

static uint32_t enter(struct definitions *definitions, const struct record *record, enum hold hold)
{
    bool is_name = record->kind == RECORD_name;
    bool full = (definitions->by_id.count > LIMIT_DEFINITIONS && !definitions->free_ids.count) ||
                (is_name && definitions->name_count >= LIMIT_NAMES);
    struct dictionary_entry *entry =
        full ? dictionary_find(&definitions->by_content, record, record_size(record))
             : dictionary_enter(&definitions->by_content, record, record_size(record));
    if (!entry) {
        definitions->refused++;
        return 0;
    }
    if (!entry->value) {
        uint32_t id = take_id(definitions);
        *VECTOR_AT(&definitions->by_id, id) = (const struct record *)(void *)entry->key;
        entry->value = (void *)(uintptr_t)id;
        definitions->name_count += is_name;
    }
    uint32_t id = (uint32_t)(uintptr_t)entry->value;
    *VECTOR_AT(&definitions->holds, id) |= hold;
    return id;
}

static uint32_t add_name(struct definitions *definitions, const char *text, size_t length,
                         enum hold hold)
{
    if (!length)
        return 0;
    size_t kept = length > LIMIT_NAME_BYTES ? LIMIT_NAME_BYTES : length;
    struct name_record *name = (void *)blank(definitions, RECORD_name, sizeof *name + kept);
    name->length = (uint32_t)kept;
    memcpy(name + 1, text, kept);
    if (kept < length) {
        memcpy((char *)(name + 1) + kept - strlen(cut_mark), cut_mark, sizeof cut_mark - 1);
        definitions->cut_names++;
    }
    return enter(definitions, &name->header, hold);
}

uint32_t definitions_name(struct definitions *definitions, const char *text, size_t length)
{
    return add_name(definitions, text, length, HOLD_LASTING);
}

uint32_t definitions_text(struct definitions *definitions, const char *text)
{
    return text ? definitions_name(definitions, text, strlen(text)) : 0;
}

static uint32_t add_record(struct definitions *definitions, const struct record *definition,
                           enum hold hold)
{
    if (definition->kind == RECORD_name) {
        const struct name_record *name = RECORD_AS(name, definition);
        return add_name(definitions, RECORD_BYTES(name), name->length, hold);
    }
    const struct record_layout *layout = record_layout(definition->kind);
    struct record *copy = blank(definitions, definition->kind, record_size(definition));
    for (unsigned i = 1; i < layout->field_count; i++) {
        const struct field_layout *field = &layout->fields[i];
        field_set(copy, field, field_get(definition, field));
        if (field->type == FIELD_BYTES)
            memcpy((char *)copy + layout->size, (const char *)definition + layout->size,
                   field_get(definition, field));
    }
    return enter(definitions, copy, hold);
}

uint32_t definitions_add(struct definitions *definitions, const struct record *definition)
{
    return add_record(definitions, definition, HOLD_LASTING);
}

uint32_t definitions_add_loose(struct definitions *definitions, const struct record *definition)
{
    definitions->loose_since_sweep++;
    return add_record(definitions, definition, HOLD_NONE);
}

void definitions_put(struct definitions *definitions, const struct record *definition)
{
    uint32_t id = RECORD_AS(definition, definition)->id;
    if (!id || id > LIMIT_DEFINITIONS)
        return;
    struct dictionary_entry *entry =
        dictionary_enter(&definitions->by_content, definition, record_size(definition));
    *VECTOR_AT(&definitions->by_id, id) = (const struct record *)(void *)entry->key;
}

/* Whether it marked one that nothing held before. */
static bool hold_references(struct definitions *definitions, const struct record *record)
{
    const struct record_layout *layout = record_layout(record->kind);
    bool found = false;
    for (unsigned i = 0; i < layout->field_count; i++) {
        if (!field_is_reference(layout->fields[i].type))
            continue;
        uint32_t id = (uint32_t)field_get(record, &layout->fields[i]);
        found |= definitions_get(definitions, id) && !definitions->holds.items[id];
        definitions_mark(definitions, id);
    }
    return found;
}

void definitions_mark_references(struct definitions *definitions, const struct record *record)
{
    hold_references(definitions, record);
}

/* Chains of loose definitions are short: from a queue to its device, process and host. */
static void spread_marks(struct definitions *definitions)
{
    for (bool found = true; found;) {
        found = false;
        for (size_t id = definitions->by_id.count; id--;) {
            const struct record *record = definitions->by_id.items[id];
            if (record && record->kind != RECORD_name && definitions->holds.items[id])
                found |= hold_references(definitions, record);
        }
    }
}

void definitions_sweep(struct definitions *definitions)
{
    spread_marks(definitions);
    struct dictionary kept = {0};
    definitions->free_ids.count = 0;
    definitions->loose_since_sweep = 0;
    /* Downwards, so that the lowest ids, which are the shortest in a tape, are given out first. */
    for (size_t id = definitions->by_id.count; id-- > 1;) {
        const struct record **record = &definitions->by_id.items[id];
        if (*record && definitions->holds.items[id]) {
            struct dictionary_entry *entry = dictionary_enter(&kept, *record, record_size(*record));
            entry->value = (void *)(uintptr_t)id;
            *record = (const struct record *)(void *)entry->key;
        } else {
            definitions->name_count -= *record && (*record)->kind == RECORD_name;
            *record = NULL;
            VECTOR_PUSH(&definitions->free_ids, (uint32_t)id);
        }
        definitions->holds.items[id] &= HOLD_LASTING;
    }
    dictionary_free(&definitions->by_content);
    definitions->by_content = kept;
}

void definitions_free(struct definitions *definitions)
{
    dictionary_free(&definitions->by_content);
    VECTOR_FREE(&definitions->by_id);
    VECTOR_FREE(&definitions->holds);
    VECTOR_FREE(&definitions->free_ids);
    VECTOR_FREE(&definitions->scratch);
}
