/* make_tape PATH ORIGIN_UNIX_NS SEGMENT_NS: writes the records on standard input as a tape.
 *
 * A line is "THREAD EVENT FIELD=NUMBER...", with bytes in hex. Definitions count from 1.
 * tests/support/tapes.py writes such lines. */
#include "format/schema.h"
#include "writing/tape_builder.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static VECTOR(uint32_t) ids;

static uint32_t id_of(uint64_t number)
{
    return number && number <= ids.count ? ids.items[number - 1] : 0;
}

static void set_field(struct record *record, const char *word)
{
    size_t length = strcspn(word, "=");
    const struct field_layout *field = schema_field_named(record->kind, word, length);
    if (!field || !word[length])
        errx(1, "%s has no field %s", record_layout(record->kind)->name, word);
    const char *text = word + length + 1;
    uint64_t value = strtoull(text, NULL, 10);
    if (field->type == FIELD_BYTES) {
        size_t fixed = record_size(record);
        value = strlen(text) / 2;
        if (fixed + value > RECORD_MAX_SIZE)
            errx(1, "too many bytes");
        for (size_t i = 0; i < value; i++)
            ((char *)record)[fixed + i] =
                (char)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
        record->words = record_padded(fixed + value) / RECORD_ALIGNMENT;
    }
    field_set(record, field, field_is_reference(field->type) ? id_of(value) : value);
}

static void take_line(struct tape_builder *builder, char *line)
{
    static uint64_t storage[RECORD_MAX_SIZE / sizeof(uint64_t)];
    uint32_t thread = id_of(strtoull(strtok(line, " \n"), NULL, 10));
    const char *event = strtok(NULL, " \n");
    unsigned kind = schema_kind_named(event, strlen(event));
    if (!kind)
        errx(1, "there is no event %s", event);
    struct record *record = memset(storage, 0, record_layout(kind)->size);
    *record = (struct record){kind, record_layout(kind)->size / RECORD_ALIGNMENT};
    for (const char *word; (word = strtok(NULL, " \n"));)
        set_field(record, word);
    if (record_is_definition(kind))
        VECTOR_PUSH(&ids, tape_builder_define(builder, record));
    else
        tape_builder_append(builder, thread, record);
}

int main(int argc, char **argv)
{
    int descriptor = argc == 4 ? open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
    if (descriptor < 0)
        err(1, "usage: make_tape PATH ORIGIN_UNIX_NS SEGMENT_NS");
    struct tape_builder *builder =
        tape_builder_open_cut(descriptor, strtoll(argv[2], NULL, 10), strtoll(argv[3], NULL, 10));
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        take_line(builder, line);
    free(line);
    struct error error;
    if (!tape_builder_close(builder, &error))
        errx(1, "%s", error.text);
    return 0;
}
