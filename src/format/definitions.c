#include "format/definitions.h"

#include "base/hash.h"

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

static uint64_t hash_of(const struct record *record)
{
    return hash_bytes(0, record, record_size(record));
}

static uint32_t id_with_hash(const struct definitions *definitions, uint64_t hash)
{
    return (uint32_t)(uintptr_t)map_get(&definitions->by_hash, hash);
}

static uint32_t take_id(struct definitions *definitions)
{
    if (!definitions->swept.count)
        return definitions->by_id.count ? (uint32_t)definitions->by_id.count : 1;
    struct swept_definition swept = definitions->swept.items[--definitions->swept.count];
    uint64_t hash = hash_of(swept.record);
    if (id_with_hash(definitions, hash) == swept.id)
        map_remove(&definitions->by_hash, hash);
    free(swept.record);
    return swept.id;
}

/* Returns 0 past a limit. Of two contents with one hash, only the later is found again. */
static uint32_t add_new(struct definitions *definitions, const struct record *record, uint64_t hash)
{
    bool is_name = record->kind == RECORD_name;
    if ((definitions->by_id.count > LIMIT_DEFINITIONS && !definitions->swept.count) ||
        (is_name && definitions->name_count >= LIMIT_NAMES))
        return 0;
    uint32_t id = take_id(definitions);
    /* A 0 after it ends a name's text. */
    *VECTOR_AT(&definitions->by_id, id) =
        memcpy(memory_zeroed(1, record_size(record) + 1), record, record_size(record));
    *VECTOR_AT(&definitions->is_name, id) = is_name;
    map_put(&definitions->by_hash, hash, (void *)(uintptr_t)id);
    definitions->count++;
    definitions->name_count += is_name;
    return id;
}

static uint32_t enter(struct definitions *definitions, const struct record *record, enum hold hold)
{
    uint64_t hash = hash_of(record);
    uint32_t id = id_with_hash(definitions, hash);
    const struct record *known = definitions_get(definitions, id);
    if (!known || known->words != record->words || memcmp(known, record, record_size(record)) != 0)
        id = add_new(definitions, record, hash);
    if (id)
        *VECTOR_AT(&definitions->holds, id) |= hold;
    else
        definitions->refused++;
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
        dictionary_enter(&definitions->put, definition, record_size(definition));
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
            if (record && !definitions->is_name.items[id] && definitions->holds.items[id])
                found |= hold_references(definitions, record);
        }
    }
}

void definitions_sweep(struct definitions *definitions)
{
    spread_marks(definitions);
    definitions->loose_since_sweep = 0;
    /* Downwards, so that the lowest ids, which are the shortest in a tape, are given out first. */
    for (size_t id = definitions->by_id.count; id-- > 1;) {
        const struct record **record = &definitions->by_id.items[id];
        if (*record && !definitions->holds.items[id]) {
            VECTOR_PUSH(&definitions->swept,
                        (struct swept_definition){(uint32_t)id, (struct record *)*record});
            *record = NULL;
            definitions->count--;
            definitions->name_count -= definitions->is_name.items[id];
        }
        definitions->holds.items[id] &= HOLD_LASTING;
    }
}

void definitions_free(struct definitions *definitions)
{
    for (size_t id = 0; id < definitions->is_name.count; id++)
        free((void *)definitions->by_id.items[id]);
    VECTOR_EACH (swept, &definitions->swept)
        free(swept->record);
    map_free(&definitions->by_hash);
    dictionary_free(&definitions->put);
    VECTOR_FREE(&definitions->by_id);
    VECTOR_FREE(&definitions->holds);
    VECTOR_FREE(&definitions->is_name);
    VECTOR_FREE(&definitions->swept);
    VECTOR_FREE(&definitions->scratch);
}
