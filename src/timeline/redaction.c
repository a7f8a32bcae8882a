#include "timeline/redaction.h"

#include "base/macros.h"
#include "base/secrets.h"

#include <string.h>

/* Frees the buffer. */
static const struct name *take_name(struct catalog *catalog, struct buffer *text)
{
    const struct name *name = catalog_name(catalog, text->items, text->count);
    VECTOR_FREE(text);
    return name;
}

static const struct name *without_secrets(struct catalog *catalog, const struct name *name,
                                          enum secrets_context context)
{
    struct buffer masked = {0};
    secrets_append_masked(&masked, name->text, name->length, context);
    return take_name(catalog, &masked);
}

const struct name *redact_command(struct catalog *catalog, const struct name *command)
{
    return catalog->redacts ? &empty_name : without_secrets(catalog, command, SECRETS_IN_COMMAND);
}

const struct name *redact_source(struct catalog *catalog, const struct name *source)
{
    return catalog->redacts ? &empty_name : without_secrets(catalog, source, SECRETS_IN_SOURCE);
}

/* A library's file keeps its place in the library, by which a reader knows it from the user's. */
static void append_without_folders(struct buffer *text, const char *path, size_t length)
{
    static const char *const roots[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                        "/lib64/python3", "/usr/include/"};
    const char *kept = NULL, *slash = memrchr(path, '/', length);
    for (size_t i = 0; i < COUNT_OF(roots) && !kept; i++)
        kept = memmem(path, length, roots[i], strlen(roots[i]));
    if (!kept)
        kept = slash ? slash + 1 : path;
    buffer_append(text, kept, length - (size_t)(kept - path));
}

const struct name *redact_file(struct catalog *catalog, const struct name *path)
{
    if (!catalog->redacts)
        return path;
    struct buffer text = {0};
    append_without_folders(&text, path->text, path->length);
    return take_name(catalog, &text);
}

/* A tape's own name holds its program and may hold its host. */
static bool names_an_input(const char *word, size_t length)
{
    static const char *const endings[] = {".tape", ".segment", ".json"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (memmem(word, length, endings[i], strlen(endings[i])))
            return true;
    return false;
}

/* In a scope's name, a slash within a word is no sign of a path. */
static const struct name *without_paths(struct catalog *catalog, const struct name *name,
                                        bool is_sentence)
{
    struct buffer text = {0};
    for (const char *word = name->text, *end = word + name->length; word < end;) {
        size_t length = strcspn(word, " '\"=(),;");
        bool is_path = is_sentence || *word == '/' || *word == '~' || *word == '.' ||
                       memmem(word, length, ":/", 2);
        if (is_sentence && names_an_input(word, length))
            buffer_append_text(&text, "(a file)");
        else if (is_path && length > 1)
            append_without_folders(&text, word, length);
        else
            buffer_append(&text, word, length);
        word += length;
        if (word < end)
            VECTOR_PUSH(&text, *word++);
    }
    return take_name(catalog, &text);
}

const struct name *redact_note(struct catalog *catalog, const struct name *note)
{
    return catalog->redacts ? without_paths(catalog, note, true) : note;
}

const struct name *redact_any_name(struct catalog *catalog, const struct name *name)
{
    if (!catalog->redacts)
        return name;
    return without_paths(catalog, without_secrets(catalog, name, SECRETS_IN_COMMAND), false);
}

static uint32_t number_of(struct map *numbers, const struct name *name)
{
    if (!map_get(numbers, name->index))
        map_put(numbers, name->index, (void *)(uintptr_t)(numbers->count + 1));
    return (uint32_t)(uintptr_t)map_get(numbers, name->index);
}

const struct name *redact_host(struct catalog *catalog, const struct name *host)
{
    if (!catalog->redacts || !host->length)
        return host;
    struct buffer text = {0};
    buffer_printf(&text, "host%u", number_of(&catalog->host_numbers, host));
    return take_name(catalog, &text);
}

const struct name *redact_uuid(struct catalog *catalog, const struct name *uuid)
{
    if (!catalog->redacts || !uuid->length)
        return uuid;
    struct buffer text = {0};
    buffer_printf(&text, "00000000-0000-0000-0000-%012x", number_of(&catalog->uuid_numbers, uuid));
    return take_name(catalog, &text);
}

const struct name *redact_property(struct catalog *catalog, const struct name *key,
                                   const struct name *value)
{
    if (strcmp(key->text, "command") == 0)
        return catalog->redacts ? NULL : redact_command(catalog, value);
    if (strcmp(key->text, "host") == 0)
        return redact_host(catalog, value);
    bool names_the_job = strcmp(key->text, "job") == 0 || strncmp(key->text, "env.", 4) == 0;
    return catalog->redacts && names_the_job ? NULL : value;
}

bool redact_moment(struct catalog *catalog, struct record *record)
{
    if (record->kind != RECORD_source_text && record->kind != RECORD_code_piece)
        return true;
    if (catalog->redacts)
        return false;
    struct source_text_record *source = (void *)record;
    const struct name *text =
        record->kind == RECORD_source_text ? catalog_at(catalog, FIELD_NAME, source->text) : NULL;
    if (text)
        source->text = redact_source(catalog, text)->index;
    return true;
}
