/* Makes a run of records in three steps: lays them out by their kinds, fills them in a column at a
 * time, and adds up the differences that run through all kinds, the times and the ticks. A run is
 * small enough to stay in the processor's nearest cache meanwhile. */
#include "format/columns.h"

#include "base/macros.h"

#include <string.h>

enum {
    RUN_RECORDS = 512,
    /* No record's struct is larger: each field takes at most one word, as does the header. */
    MAX_STRUCT_BYTES = (RECORD_MAX_FIELDS + 1) * RECORD_ALIGNMENT,
    /* A run ends once it has reached one of these. They are powers of two. */
    RUN_BYTES = 64 << 10,
    RUN_SLOTS = 2048,
    SUM_COUNT = RUN_SLOTS + SCHEMA_MAX_FIELDS,
    TIME_SHIFT = 32,
    TICKS_SHIFT = 48,
};

#define PLACE_IN_RUN                                                                               \
    ((record_place)(RUN_BYTES - 1) | (record_place)(RUN_SLOTS - 1) << TIME_SHIFT |                 \
     (record_place)(RUN_SLOTS - 1) << TICKS_SHIFT)

static bool follows_others(enum field_type type)
{
    return type == FIELD_TIME || type == FIELD_TICKS;
}

static unsigned shift_of(enum field_type type)
{
    return type == FIELD_TIME ? TIME_SHIFT : TICKS_SHIFT;
}

static bool is_constant(const struct column_reader *column, size_t count)
{
    enum field_type type = column->field.type;
    return (type == FIELD_U32 || type == FIELD_U64 || field_is_reference(type)) && count &&
           column->head[0] < 0x80 && memcmp(column->head, column->head + 1, count - 1) == 0;
}

static bool needs_tail(const uint8_t *head, size_t count)
{
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= count; at += sizeof word)
        bits |= *(uint64_t *)memcpy(&word, head + at, sizeof word);
    while (at < count)
        bits |= head[at++];
    return bits & UINT64_C(0x8080808080808080);
}

static void add_column(struct column_decoder *decoder, struct kind_reader *kind,
                       struct column_reader column, struct record *pattern)
{
    enum field_type type = column.field.type;
    if (follows_others(type)) {
        column.slot = (uint16_t)(kind->step >> shift_of(type));
        kind->step += (record_place)1 << shift_of(type);
    } else if (!column.head || (!column.field.ours && type != FIELD_BYTES)) {
        return;
    } else if (is_constant(&column, kind->left)) {
        field_set(pattern, column.field.ours, column.head[0]);
        return;
    }
    kind->has_bytes |= type == FIELD_BYTES;
    kind->column_count++;
    VECTOR_PUSH(&decoder->columns, column);
}

/* Reads one kind's entry from the directory, and finds its columns in `data`. */
static bool read_entry(struct column_decoder *decoder, const struct stored_kind *stored,
                       size_t position, struct cursor *directory, struct cursor *data)
{
    struct kind_reader *kind = &decoder->kinds[decoder->present.items[position]];
    bool is_wanted = !decoder->skims || record_is_definition(stored->our_kind);
    uint32_t size = is_wanted && stored->our_kind ? record_layout(stored->our_kind)->size : 0;
    struct record *pattern =
        memset(decoder->patterns.items + position * MAX_STRUCT_BYTES, 0, MAX_STRUCT_BYTES);
    *pattern = (struct record){(uint16_t)stored->our_kind, (uint16_t)(size / RECORD_ALIGNMENT)};
    *kind = (struct kind_reader){
        .places = decoder->places.items + position * RUN_RECORDS,
        .step = size,
        .pattern = (const char *)pattern,
        .left = cursor_varint(directory),
        .first_column = (uint32_t)decoder->columns.count,
        .size = size,
    };
    for (unsigned i = 0; i < stored->field_count; i++) {
        struct column_reader column = {.field = stored->fields[i]};
        uint64_t code = cursor_varint(directory);
        if (code) {
            column.head = cursor_take(data, kind->left).at;
            column.tail = cursor_take(data, code - 1);
            column.has_tail = code > 1 || (!data->overrun && needs_tail(column.head, kind->left));
        }
        if (data->overrun)
            return false;
        /* Those of a kind that is not wanted still have to be passed in the byte area. */
        column.field.ours = is_wanted ? column.field.ours : NULL;
        if (is_wanted || column.field.type == FIELD_BYTES)
            add_column(decoder, kind, column, pattern);
    }
    decoder->plain_steps[decoder->present.items[position]] = kind->has_bytes ? 0 : kind->step;
    return true;
}

/* Finds which kinds the block has, and passes the directory. */
static bool list_kinds(struct column_decoder *decoder, const struct schema *schema,
                       struct cursor *directory)
{
    uint64_t last = 0;
    for (uint64_t number; (number = cursor_varint(directory)); last = number) {
        if (number <= last || number >= RECORD_KINDS || !schema->kinds[number].fields)
            return false;
        VECTOR_PUSH(&decoder->present, (uint8_t)number);
        for (unsigned i = 0; i <= schema->kinds[number].field_count; i++)
            cursor_varint(directory);
    }
    return !directory->overrun;
}

static bool has_wanted_kind(const struct column_decoder *decoder)
{
    VECTOR_EACH (number, &decoder->present)
        if (decoder->kinds[*number].size)
            return true;
    return false;
}

bool column_decoder_begin(struct column_decoder *decoder, const struct schema *schema,
                          struct cursor payload)
{
    VECTOR_EACH (number, &decoder->present) {
        decoder->kinds[*number] = (struct kind_reader){0};
        decoder->plain_steps[*number] = 0;
    }
    decoder->present.count = decoder->columns.count = decoder->last_time = decoder->last_ticks = 0;
    decoder->order = (struct cursor){0};
    decoder->malformed = false;

    uint64_t record_count = cursor_varint(&payload), byte_count = cursor_varint(&payload);
    struct cursor directory = payload;
    if (!list_kinds(decoder, schema, &payload))
        return false;
    struct cursor order = cursor_take(&payload, record_count);
    decoder->bytes = cursor_take(&payload, byte_count);
    VECTOR_RESERVE(&decoder->columns, 1);
    VECTOR_RESERVE(&decoder->differences, 2 * (size_t)SUM_COUNT);
    VECTOR_RESERVE(&decoder->places, decoder->present.count * RUN_RECORDS);
    VECTOR_RESERVE(&decoder->patterns, decoder->present.count * MAX_STRUCT_BYTES);
    for (size_t i = 0; i < decoder->present.count; i++)
        if (!read_entry(decoder, &schema->kinds[cursor_varint(&directory)], i, &directory,
                        &payload))
            return false;
    if (!payload.overrun && (!decoder->skims || has_wanted_kind(decoder)))
        decoder->order = order;
    return !payload.overrun;
}

/* The tail is passed by value and returned, so that a column's loop keeps it in registers. */
struct tail_value {
    uint64_t value;
    const uint8_t *next;
};

static APART struct tail_value read_long_tail(struct cursor *tail, const uint8_t *at)
{
    tail->at = at;
    uint64_t value = cursor_varint(tail);
    return (struct tail_value){value, tail->at};
}

static inline uint64_t whole_value(uint64_t head, const uint8_t **at, const uint8_t *end,
                                   struct cursor *tail)
{
    if (head < 0x80)
        return head;
    const uint8_t *bytes = *at;
    if (LIKELY(bytes + 1 < end)) {
        uint64_t value = head - 0x80 + ((uint64_t)bytes[0] << 7);
        if (bytes[0] < 0x80)
            return *at = bytes + 1, value;
        if (bytes[1] < 0x80)
            return *at = bytes + 2, value - 0x4000 + ((uint64_t)bytes[1] << 14);
    }
    struct tail_value rest = read_long_tail(tail, bytes);
    *at = rest.next;
    return (head & 0x7f) | rest.value << 7;
}

/* Runs the statement with each `place` of the kind and its `value` in the column. A column with no
 * tail has been found to have no value that needs one. */
#define EACH_VALUE(kind, column, ...)                                                              \
    do {                                                                                           \
        const uint8_t *head = (column)->head, *at = (column)->tail.at, *end = (column)->tail.end;  \
        const record_place *places = (kind)->places;                                               \
        const size_t count = (size_t)((kind)->next_place - places);                                \
        (column)->head += count;                                                                   \
        if (!(column)->has_tail) {                                                                 \
            _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++)                             \
            {                                                                                      \
                uint64_t place = places[i], value = head[i];                                       \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
            break;                                                                                 \
        }                                                                                          \
        _Pragma("GCC unroll 2") for (size_t i = 0; i < count; i++)                                 \
        {                                                                                          \
            uint64_t place = places[i], value = whole_value(head[i], &at, end, &(column)->tail);   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        (column)->tail.at = at;                                                                    \
    } while (0)

static inline void put_wide(char *field, record_place place, uint64_t value)
{
    memcpy(field + (uint32_t)place, &value, sizeof value);
}

static inline void put_narrow(char *field, record_place place, uint32_t value)
{
    memcpy(field + (uint32_t)place, &value, sizeof value);
}

static struct difference *differences_of(const struct column_decoder *decoder, enum field_type type)
{
    return decoder->differences.items + (type == FIELD_TIME ? 0 : SUM_COUNT);
}

/* The sum of a field that we do not know goes to `spare_offset`, after the run. */
static APART void read_differences(struct column_decoder *decoder, const struct kind_reader *kind,
                                   struct column_reader *column, uint32_t spare_offset)
{
    struct difference *first = differences_of(decoder, column->field.type) + column->slot;
    bool is_time = column->field.type == FIELD_TIME;
    if (!column->head || !column->field.ours) {
        for (const record_place *place = kind->places; place < kind->next_place; place++)
            first[(uint16_t)(*place >> shift_of(column->field.type))] = (struct difference){
                column->head ? whole_value(*column->head++, &column->tail.at, column->tail.end,
                                           &column->tail)
                             : 0,
                column->field.ours ? (uint32_t)*place + column->field.ours->offset : spare_offset};
        return;
    }
    const uint32_t offset = column->field.ours->offset;
    if (is_time)
        EACH_VALUE(kind, column,
                   first[(uint16_t)(place >> TIME_SHIFT)] =
                       (struct difference){value, (uint32_t)place + offset});
    else
        EACH_VALUE(kind, column,
                   first[place >> TICKS_SHIFT] =
                       (struct difference){value, (uint32_t)place + offset});
}

static APART void read_values(const struct kind_reader *kind, struct column_reader *column,
                              char *run)
{
    char *field = run + column->field.ours->offset;
    uint64_t previous = column->previous;
    if (column->field.type == FIELD_SERIAL)
        EACH_VALUE(kind, column, put_wide(field, place, previous += unzigzag(value)));
    else if (column->field.type == FIELD_REAL)
        EACH_VALUE(kind, column, put_wide(field, place, __builtin_bswap64(value)));
    else if (column->field.type == FIELD_U64)
        EACH_VALUE(kind, column, put_wide(field, place, value));
    else
        EACH_VALUE(kind, column, put_narrow(field, place, (uint32_t)value));
    column->previous = previous;
}

static uint64_t add_up(const struct difference *differences, size_t count, uint64_t sum, char *run)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        sum += unzigzag(differences[i].coded);
        memcpy(run + differences[i].offset, &sum, sizeof sum);
    }
    return sum;
}

#define EACH_COLUMN(decoder, kind, column)                                                         \
    for (struct column_reader *column = (decoder)->columns.items + (kind)->first_column,           \
                              *column##_end = (column) + (kind)->column_count;                     \
         (column) < column##_end; (column)++)

/* Lays out a record with trailing bytes, and returns how far those lengthen it. */
static size_t lay_out_bytes(struct column_decoder *decoder, const struct kind_reader *kind,
                            struct buffer *records, size_t offset)
{
    size_t size = kind->size;
    memcpy(records->items + offset, kind->pattern, size);
    EACH_COLUMN (decoder, kind, column) {
        if (column->field.type != FIELD_BYTES)
            continue;
        uint64_t length =
            whole_value(*column->head++, &column->tail.at, column->tail.end, &column->tail);
        struct cursor bytes = cursor_take(&decoder->bytes, length);
        decoder->malformed |= bytes.overrun || column->tail.overrun ||
                              (column->field.ours && kind->size + length > RECORD_MAX_SIZE);
        if (!column->field.ours || decoder->malformed)
            continue;
        size = record_padded(kind->size + length);
        VECTOR_RESERVE(records, offset + size + sizeof(uint64_t));
        struct record *record = (struct record *)(void *)(records->items + offset);
        memset((char *)record + kind->size, 0, size - kind->size);
        memcpy((char *)record + kind->size, bytes.at, length);
        record->words = (uint16_t)(size / RECORD_ALIGNMENT);
        field_set(record, column->field.ours, length);
    }
    return size - kind->size;
}

/* Returns the place after the last record. */
static APART record_place lay_out(struct column_decoder *decoder, struct buffer *records)
{
    const uint8_t *order = decoder->order.at;
    const uint8_t *end = order + LESSER(decoder->order.end - order, RUN_RECORDS);
    VECTOR_RESERVE(records, records->count + RUN_BYTES + MAX_STRUCT_BYTES + sizeof(uint64_t));
    record_place place = 0;
    while (order < end && !(place & ~PLACE_IN_RUN)) {
        record_place step = decoder->plain_steps[*order];
        struct kind_reader *kind = &decoder->kinds[*order++];
        if (UNLIKELY(!step)) {
            if ((decoder->malformed |= (size_t)(kind->next_place - kind->places) >= kind->left))
                break;
            step = kind->step;
            if (kind->has_bytes)
                step += lay_out_bytes(decoder, kind, records, records->count + (uint32_t)place);
        }
        *kind->next_place++ = place;
        place += step;
    }
    decoder->order.at = order;
    return place;
}

/* Called with a constant size, it copies from registers. */
static inline void copy_pattern(const struct kind_reader *kind, size_t size, char *run)
{
    char pattern[MAX_STRUCT_BYTES];
    memcpy(pattern, kind->pattern, size);
#pragma GCC unroll 2
    for (const record_place *place = kind->places, *end = kind->next_place; place < end; place++)
        memcpy(run + (uint32_t)*place, pattern, size);
}

static APART HOT_LOOP void begin_records(const struct kind_reader *kind, char *run)
{
    if (kind->size == sizeof(struct call_begin_record))
        copy_pattern(kind, sizeof(struct call_begin_record), run);
    else if (kind->size == sizeof(struct call_end_record))
        copy_pattern(kind, sizeof(struct call_end_record), run);
    else if (kind->size == sizeof(struct operation_record))
        copy_pattern(kind, sizeof(struct operation_record), run);
    else
        copy_pattern(kind, kind->size, run);
}

static void read_kind(struct column_decoder *decoder, struct kind_reader *kind, char *run,
                      uint32_t run_bytes)
{
    size_t count = (size_t)(kind->next_place - kind->places);
    decoder->malformed |= count > kind->left;
    if (!count || decoder->malformed)
        return;
    kind->left -= count;
    if (!kind->has_bytes && kind->size)
        begin_records(kind, run);
    EACH_COLUMN (decoder, kind, column) {
        if (follows_others(column->field.type))
            read_differences(decoder, kind, column, run_bytes);
        else if (column->field.type != FIELD_BYTES)
            read_values(kind, column, run);
        decoder->malformed |= column->tail.overrun;
    }
}

bool column_decoder_next_run(struct column_decoder *decoder, struct buffer *records)
{
    if (decoder->order.at == decoder->order.end || decoder->malformed)
        return false;
    VECTOR_EACH (number, &decoder->present)
        decoder->kinds[*number].next_place = decoder->kinds[*number].places;
    record_place end = lay_out(decoder, records);
    char *run = records->items + records->count;
    VECTOR_EACH (number, &decoder->present)
        read_kind(decoder, &decoder->kinds[*number], run, (uint32_t)end);
    if (decoder->malformed)
        return false;
    decoder->last_time = add_up(differences_of(decoder, FIELD_TIME), (uint16_t)(end >> TIME_SHIFT),
                                decoder->last_time, run);
    decoder->last_ticks =
        add_up(differences_of(decoder, FIELD_TICKS), end >> TICKS_SHIFT, decoder->last_ticks, run);
    records->count += (uint32_t)end;
    return true;
}

void column_decoder_free(struct column_decoder *decoder)
{
    VECTOR_FREE(&decoder->present);
    VECTOR_FREE(&decoder->columns);
    VECTOR_FREE(&decoder->places);
    VECTOR_FREE(&decoder->differences);
    VECTOR_FREE(&decoder->patterns);
    *decoder = (struct column_decoder){0};
}
