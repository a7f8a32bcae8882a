#include "analysis/counters/source_profile.h"

#include <string.h>

enum { MOST_LINES = 1 << 20, MOST_OBJECT_BYTES = 64 << 20 };

struct line_text {
    const char *text;
    size_t length;
};

struct source_file {
    VECTOR(struct line_text) lines; /* by number */
};

struct code_object {
    struct buffer bytes;
    uint32_t size;
};

static void sample_counts_add(struct sample_counts *counts, const struct name *stall,
                              uint64_t count)
{
    size_t at = 0;
    while (at < counts->stalls.count && counts->stalls.items[at].stall != stall)
        at++;
    struct stall_count *sum = VECTOR_AT(&counts->stalls, at);
    sum->stall = stall;
    sum->count += count;
    counts->total += count;
}

void sample_counts_merge(struct sample_counts *counts, const struct sample_counts *others)
{
    VECTOR_EACH (other, &others->stalls)
        sample_counts_add(counts, other->stall, other->count);
}

static void *entry_of(struct map *map, uint64_t key, size_t size)
{
    void *entry = map_get(map, key);
    if (!entry)
        map_put(map, key, entry = memory_zeroed(1, size));
    return entry;
}

static void add_sample(struct source_profile *profile, const struct pc_sample_record *sample)
{
    if (!sample->count)
        return;
    struct sampled_kernel *kernel =
        entry_of(&profile->kernels_by_names, (uint64_t)sample->function << 32 | sample->code,
                 sizeof *kernel);
    if (!kernel->symbol) {
        kernel->symbol = timeline_name(profile->timeline, sample->function);
        kernel->code = timeline_name(profile->timeline, sample->code);
        VECTOR_PUSH(&profile->kernels, kernel);
    }
    struct sampled_instruction *instruction =
        entry_of(&kernel->instructions, sample->offset, sizeof *instruction);
    const struct name *stall = timeline_name(profile->timeline, sample->stall);
    instruction->offset = sample->offset;
    if (sample->line)
        instruction->line = timeline_frame(profile->timeline, sample->line);
    sample_counts_add(&instruction->counts, stall, sample->count);
    sample_counts_add(&kernel->counts, stall, sample->count);
    profile->total += sample->count;
}

static void add_text(struct source_profile *profile, const struct source_text_record *piece)
{
    struct source_file *file = entry_of(&profile->files, piece->file, sizeof *file);
    const char *text = timeline_name(profile->timeline, piece->text)->text;
    for (uint32_t line = piece->first_line; *text && line < MOST_LINES; line++) {
        size_t length = strcspn(text, "\n");
        *VECTOR_AT(&file->lines, line) =
            (struct line_text){text, length - (length && text[length - 1] == '\r')};
        text += length + (text[length] != 0);
    }
}

static void add_code(struct source_profile *profile, const struct code_piece_record *piece)
{
    struct code_object *object = entry_of(&profile->objects, piece->code, sizeof *object);
    const struct name *bytes = timeline_name(profile->timeline, piece->bytes);
    if (piece->offset != object->bytes.count || piece->offset > MOST_OBJECT_BYTES)
        return;
    buffer_append(&object->bytes, bytes->text, bytes->length);
    object->size = piece->size;
}

static void add(void *state, const struct event *event)
{
    if (event->record->kind == RECORD_pc_sample)
        add_sample(state, RECORD_AS(pc_sample, event->record));
    else if (event->record->kind == RECORD_source_text)
        add_text(state, RECORD_AS(source_text, event->record));
    else if (event->record->kind == RECORD_code_piece)
        add_code(state, RECORD_AS(code_piece, event->record));
}

bool source_profile_line(const struct source_profile *profile, const struct name *file,
                         uint32_t line, const char **text, size_t *length)
{
    const struct source_file *found = map_get(&profile->files, file->index);
    if (!found || line >= found->lines.count || !found->lines.items[line].text)
        return false;
    *text = found->lines.items[line].text;
    *length = found->lines.items[line].length;
    return true;
}

const struct buffer *source_profile_object(const struct source_profile *profile,
                                           const struct name *code)
{
    const struct code_object *object = map_get(&profile->objects, code->index);
    return object && object->size && object->bytes.count == object->size ? &object->bytes : NULL;
}

static void open_profile(void *state, struct analysis *analysis)
{
    ((struct source_profile *)state)->timeline = analysis->timeline;
}

static int by_samples(const void *a, const void *b)
{
    const struct sampled_kernel *first = *(struct sampled_kernel *const *)a;
    const struct sampled_kernel *second = *(struct sampled_kernel *const *)b;
    int order = COMPARE(second->counts.total, first->counts.total);
    return order ? order : COMPARE(first->symbol->index, second->symbol->index);
}

static void finish(void *state)
{
    VECTOR_SORT(&((struct source_profile *)state)->kernels, by_samples);
}

static void close_profile(void *state)
{
    struct source_profile *profile = state;
    VECTOR_EACH (kernel, &profile->kernels) {
        MAP_EACH (slot, &(*kernel)->instructions) {
            VECTOR_FREE(&((struct sampled_instruction *)slot->value)->counts.stalls);
            free(slot->value);
        }
        map_free(&(*kernel)->instructions);
        VECTOR_FREE(&(*kernel)->counts.stalls);
        free(*kernel);
    }
    MAP_EACH (slot, &profile->files) {
        VECTOR_FREE(&((struct source_file *)slot->value)->lines);
        free(slot->value);
    }
    MAP_EACH (slot, &profile->objects) {
        VECTOR_FREE(&((struct code_object *)slot->value)->bytes);
        free(slot->value);
    }
    VECTOR_FREE(&profile->kernels);
    map_free(&profile->kernels_by_names);
    map_free(&profile->files);
    map_free(&profile->objects);
}

const struct fold source_profile_fold = {
    .size = sizeof(struct source_profile),
    .events = EVENT_BIT(EVENT_MOMENT),
    .open = open_profile,
    .add_event = add,
    .takes_parts = true,
    .finish = finish,
    .close = close_profile,
};
