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
    COMMON_BYTES = 80,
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
    kind->is_common &= type != FIELD_BYTES;
    kind->column_count++;
    VECTOR_PUSH(&decoder->columns, column);
}

/* Reads one kind's entry from the directory, and finds its columns in `data`. */
static bool read_entry(struct column_decoder *decoder, const struct stored_kind *stored,
                       size_t position, struct cursor *directory, struct cursor *data)
{
    struct kind_reader *kind = &decoder->kinds[decoder->present.items[position]];
    uint32_t size = stored->our_kind ? record_layout(stored->our_kind)->size : 0;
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
        .is_common = size <= COMMON_BYTES,
    };
    for (unsigned i = 0; i < stored->field_count; i++) {
        struct column_reader column = {.field = stored->fields[i]};
        uint64_t code = cursor_varint(directory);
        if (code) {
            column.head = cursor_take(data, kind->left).at;
            column.tail = cursor_take(data, code - 1);
        }
        if (data->overrun)
            return false;
        add_column(decoder, kind, column, pattern);
    }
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

bool column_decoder_begin(struct column_decoder *decoder, const struct schema *schema,
                          struct cursor payload)
{
    VECTOR_EACH (number, &decoder->present)
        decoder->kinds[*number] = (struct kind_reader){0};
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
    VECTOR_RESERVE(&decoder->sums, 2 * (size_t)SUM_COUNT);
    VECTOR_RESERVE(&decoder->places, decoder->present.count * RUN_RECORDS);
    VECTOR_RESERVE(&decoder->patterns, decoder->present.count * MAX_STRUCT_BYTES);
    for (size_t i = 0; i < decoder->present.count; i++)
        if (!read_entry(decoder, &schema->kinds[cursor_varint(&directory)], i, &directory,
                        &payload))
            return false;
    if (!payload.overrun)
        decoder->order = order;
    return !payload.overrun;
}

/* The tail is passed by value and returned, so that a column's loop keeps it in registers. */
struct tail_value {
    uint64_t value;
    const uint8_t *next;
};

static __attribute__((noinline)) struct tail_value read_long_tail(struct cursor *tail,
                                                                  const uint8_t *at)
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
    if (LIKELY(end - bytes >= 2)) {
        if (bytes[0] < 0x80)
            return *at += 1, (head & 0x7f) | (uint64_t)bytes[0] << 7;
        if (bytes[1] < 0x80)
            return *at += 2, (head & 0x7f) | (bytes[0] & 0x7fu) << 7 | (uint64_t)bytes[1] << 14;
    }
    struct tail_value rest = read_long_tail(tail, bytes);
    *at = rest.next;
    return (head & 0x7f) | rest.value << 7;
}

/* Runs the statement with each `place` of the kind and its `value` in the column. */
#define EACH_VALUE(kind, column, ...)                                                              \
    do {                                                                                           \
        const uint8_t *head = (column)->head, *at = (column)->tail.at, *end = (column)->tail.end;  \
        for (const record_place *each = (kind)->places, *last = (kind)->next_place; each < last;   \
             each++) {                                                                             \
            record_place place = *each;                                                            \
            uint64_t value = whole_value(*head++, &at, end, &(column)->tail);                      \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        (column)->head = head;                                                                     \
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

static uint64_t *sums_of(const struct column_decoder *decoder, enum field_type type)
{
    return decoder->sums.items + (type == FIELD_TIME ? 0 : SUM_COUNT);
}

static void read_differences(struct column_decoder *decoder, const struct kind_reader *kind,
                             struct column_reader *column)
{
    uint64_t *sums = sums_of(decoder, column->field.type) + column->slot;
    unsigned shift = shift_of(column->field.type);
    if (column->head)
        EACH_VALUE(kind, column, sums[(uint16_t)(place >> shift)] = unzigzag(value));
    else
        for (const record_place *place = kind->places; place < kind->next_place; place++)
            sums[(uint16_t)(*place >> shift)] = 0;
}

static void read_values(const struct kind_reader *kind, struct column_reader *column, char *run)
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

static uint64_t add_up(uint64_t *sums, size_t count, uint64_t sum)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = sum += sums[i];
    return sum;
}

static void put_sums(const struct column_decoder *decoder, const struct kind_reader *kind,
                     const struct column_reader *column, char *run)
{
    const uint64_t *sums = sums_of(decoder, column->field.type) + column->slot;
    unsigned shift = shift_of(column->field.type);
    char *field = run + column->field.ours->offset;
    for (const record_place *each = kind->places, *last = kind->next_place; each < last; each++)
        put_wide(field, *each, sums[(uint16_t)(*each >> shift)]);
}

#define EACH_COLUMN(decoder, kind, column)                                                         \
    for (struct column_reader *column = (decoder)->columns.items + (kind)->first_column,           \
                              *column##_end = (column) + (kind)->column_count;                     \
         (column) < column##_end; (column)++)

/* Lays out a record that is large or has trailing bytes, and returns how far those lengthen it. */
static size_t lay_out_rare(struct column_decoder *decoder, const struct kind_reader *kind,
                           struct buffer *records, size_t offset)
{
    size_t size = kind->size;
    memcpy(records->items + offset, kind->pattern, size);
    EACH_COLUMN(decoder, kind, column)
    {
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
        VECTOR_RESERVE(records, offset + size);
        struct record *record = (struct record *)(void *)(records->items + offset);
        memset((char *)record + kind->size, 0, size - kind->size);
        memcpy((char *)record + kind->size, bytes.at, length);
        record->words = (uint16_t)(size / RECORD_ALIGNMENT);
        field_set(record, column->field.ours, length);
    }
    return size - kind->size;
}

/* Returns the place after the last record. */
static record_place lay_out(struct column_decoder *decoder, struct buffer *records)
{
    const uint8_t *order = decoder->order.at;
    const uint8_t *end = order + LESSER(decoder->order.end - order, RUN_RECORDS);
    VECTOR_RESERVE(records, records->count + RUN_BYTES + MAX_STRUCT_BYTES);
    char *run = records->items + records->count;
    record_place place = 0;
    while (order < end && !(place & ~PLACE_IN_RUN)) {
        struct kind_reader *kind = &decoder->kinds[*order++];
        record_place step = kind->step;
        if (LIKELY(kind->is_common)) {
            /* A fixed size copies faster, and the next record overwrites what is too much. */
            memcpy(run + (uint32_t)place, kind->pattern, COMMON_BYTES);
        } else if ((size_t)(kind->next_place - kind->places) >= kind->left) {
            decoder->malformed = true;
            break;
        } else {
            step += lay_out_rare(decoder, kind, records, records->count + (uint32_t)place);
            run = records->items + records->count;
        }
        *kind->next_place++ = place;
        place += step;
    }
    decoder->order.at = order;
    return place;
}

static void read_kind(struct column_decoder *decoder, struct kind_reader *kind, char *run)
{
    size_t count = (size_t)(kind->next_place - kind->places);
    decoder->malformed |= count > kind->left;
    if (!count || decoder->malformed)
        return;
    kind->left -= count;
    EACH_COLUMN(decoder, kind, column)
    {
        if (follows_others(column->field.type))
            read_differences(decoder, kind, column);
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
        read_kind(decoder, &decoder->kinds[*number], run);
    if (decoder->malformed)
        return false;

    decoder->last_time =
        add_up(sums_of(decoder, FIELD_TIME), (uint16_t)(end >> TIME_SHIFT), decoder->last_time);
    decoder->last_ticks =
        add_up(sums_of(decoder, FIELD_TICKS), (uint16_t)(end >> TICKS_SHIFT), decoder->last_ticks);
    VECTOR_EACH (number, &decoder->present) {
        const struct kind_reader *kind = &decoder->kinds[*number];
        EACH_COLUMN(decoder, kind, column)
        if (follows_others(column->field.type) && column->field.ours)
            put_sums(decoder, kind, column, run);
    }
    records->count += (uint32_t)end;
    return true;
}

void column_decoder_free(struct column_decoder *decoder)
{
    VECTOR_FREE(&decoder->present);
    VECTOR_FREE(&decoder->columns);
    VECTOR_FREE(&decoder->places);
    VECTOR_FREE(&decoder->sums);
    VECTOR_FREE(&decoder->patterns);
    *decoder = (struct column_decoder){0};
}
