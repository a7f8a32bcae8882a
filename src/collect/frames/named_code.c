/* Code that the sampler has read from outside, and so gives by its texts. */
#include "collect/frames/resolver.h"

#include <string.h>

static void add_python(struct frame_resolver *resolver, uint32_t id, const struct named_code *code,
                       uint32_t function, uint32_t file)
{
    /* The same table must have the same id each time, for its code to be known again. */
    struct buffer lines = {0};
    buffer_append(&lines, RECORD(python_lines, .length = (uint32_t)code->line_table_size),
                  sizeof(struct python_lines_record));
    buffer_append(&lines, code->line_table, code->line_table_size);
    struct dictionary_entry *table =
        dictionary_enter(&resolver->codes_by_content, lines.items, lines.count);
    if (!table->value) {
        table->value = (void *)(resolver->line_pieces.count + 1);
        ((struct python_lines_record *)(void *)lines.items)->id = (uint32_t)(uintptr_t)table->value;
        frame_resolver_define(resolver, (const void *)lines.items);
    }
    VECTOR_FREE(&lines);
    struct python_code_record record;
    memset(&record, 0, sizeof record);
    record.header = (struct record)RECORD_HEADER(python_code);
    record.id = id;
    record.function = function;
    record.file = file;
    record.first_line = code->line;
    record.minor = code->python_minor;
    record.lines = (uint32_t)(uintptr_t)table->value;
    frame_resolver_define(resolver, &record.header);
}

uint32_t frame_resolver_name(struct frame_resolver *resolver, uint32_t id,
                             const struct named_code *code)
{
    uint32_t function = definitions_text(resolver->definitions, code->function);
    uint32_t file = definitions_text(resolver->definitions, code->file);
    if (code->python_minor) {
        add_python(resolver, id, code, function, file);
        return 0;
    }
    map_remove(&resolver->codes, id);
    struct frame_record frame = {.function = function, .file = file, .line = code->line};
    return resolver_frame(resolver, frame,
                          code->line ? sources_find(&resolver->sources, code->file) : NULL);
}

const uint32_t *frame_resolver_frames(struct frame_resolver *resolver,
                                      const struct frame_resolver *known, uint32_t id,
                                      uint32_t offset)
{
    const struct code *code = map_get(&resolver->codes, id);
    if (known) {
        resolver->cells_by_file = known->cells_by_file;
        resolver->origins_by_file = known->origins_by_file;
    }
    resolver->place.count = 0;
    if (code)
        python_code_resolve(resolver, code, offset, &resolver->place);
    VECTOR_PUSH(&resolver->place, 0);
    resolver->cells_by_file = resolver->origins_by_file = (struct map){0};
    return resolver->place.items;
}
