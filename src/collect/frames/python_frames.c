#include "base/macros.h"
#include "collect/frames/resolver.h"

#include <string.h>

struct line_piece {
    const struct line_piece *previous;
    size_t start, size; /* in the whole table */
    const uint8_t *bytes;
};

struct origins {
    VECTOR(struct line_origin_record) records;
};

struct cell {
    uint32_t label;
    struct source_file *source;
};

/* A cell that runs again unchanged has the same file, and keeps its first label. */
void python_cell_add(struct frame_resolver *resolver, const struct python_cell_record *record)
{
    if (map_get(&resolver->cells_by_file, record->file))
        return;
    char *text = resolver_text(resolver, record->text);
    struct cell *cell = ARENA_NEW(&resolver->arena, struct cell);
    *cell = (struct cell){record->label, sources_add_text(&resolver->sources, text)};
    map_put(&resolver->cells_by_file, record->file, cell);
    free(text);
}

static uint32_t add_frame(struct frame_resolver *resolver, struct frame_record frame,
                          struct source_file *source)
{
    const struct cell *cell = map_get(&resolver->cells_by_file, frame.file);
    frame.file = cell ? cell->label : frame.file;
    return resolver_frame(resolver, frame, cell ? cell->source : source);
}

void python_lines_add(struct frame_resolver *resolver, const struct python_lines_record *record)
{
    struct line_piece *piece = ARENA_NEW(&resolver->arena, struct line_piece);
    piece->previous = map_get(&resolver->line_pieces, record->previous);
    piece->start = piece->previous ? piece->previous->start + piece->previous->size : 0;
    piece->size = record->length;
    piece->bytes = arena_copy(&resolver->arena, RECORD_BYTES(record), record->length);
    map_put(&resolver->line_pieces, record->id, piece);
}

static struct source_file *find_source(struct frame_resolver *resolver, uint32_t file)
{
    char *path = resolver_text(resolver, file);
    struct source_file *source = sources_find(&resolver->sources, path);
    free(path);
    return source;
}

void python_code_open(struct frame_resolver *resolver, struct code *code,
                      const struct python_code_record *record)
{
    const struct line_piece *last = map_get(&resolver->line_pieces, record->lines);
    size_t size = last ? last->start + last->size : 0;
    uint8_t *table = memory_zeroed(size + 1, 1);
    for (const struct line_piece *piece = last; piece; piece = piece->previous)
        memcpy(table + piece->start, piece->bytes, piece->size);
    code->language = LANGUAGE_PYTHON;
    code->file = record->file;
    code->function = record->function;
    code->source = find_source(resolver, record->file);
    line_table_decode(&code->lines, table, size, record->minor, record->first_line);
    free(table);
}

void python_origin_add(struct frame_resolver *resolver, const struct line_origin_record *record)
{
    struct origins *origins = map_get(&resolver->origins_by_file, record->file);
    if (!origins) {
        origins = ARENA_NEW(&resolver->arena, struct origins);
        map_put(&resolver->origins_by_file, record->file, origins);
    }
    VECTOR_PUSH(&origins->records, *record);
}

void python_origins_free(struct frame_resolver *resolver)
{
    MAP_EACH (slot, &resolver->origins_by_file)
        VECTOR_FREE(&((struct origins *)slot->value)->records);
    map_free(&resolver->origins_by_file);
}

static void append_origins(struct frame_resolver *resolver, struct origins *origins, uint32_t line,
                           struct frame_list *frames)
{
    const struct line_origin_record *by_depth[LIMIT_STACK_DEPTH] = {0};
    VECTOR_EACH (origin, &origins->records)
        if (origin->first_line <= line && line <= origin->last_line &&
            origin->depth < COUNT_OF(by_depth))
            by_depth[origin->depth] = origin;
    for (size_t depth = COUNT_OF(by_depth); depth--;) {
        const struct line_origin_record *origin = by_depth[depth];
        if (!origin)
            continue;
        struct frame_record frame = {.function = origin->function,
                                     .file = origin->origin_file,
                                     .line = origin->origin_line,
                                     .language = LANGUAGE_PYTHON};
        VECTOR_PUSH(frames, add_frame(resolver, frame, find_source(resolver, frame.file)));
    }
}

void python_code_resolve(struct frame_resolver *resolver, const struct code *code, uint32_t offset,
                         struct frame_list *frames)
{
    uint32_t line = line_table_find(&code->lines, offset);
    /* From 3.13 the interpreter calls constructors from a frame whose name and file are "__init__".
     */
    if (!line && code->function == code->file)
        return;
    struct origins *origins = map_get(&resolver->origins_by_file, code->file);
    if (origins)
        append_origins(resolver, origins, line, frames);
    struct frame_record frame = {
        .function = code->function, .file = code->file, .line = line, .language = LANGUAGE_PYTHON};
    VECTOR_PUSH(frames, add_frame(resolver, frame, code->source));
}
