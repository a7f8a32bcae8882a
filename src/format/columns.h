/* Codes a block's records as columns, so that like values lie together for the compressor.
 *
 * Each value becomes a varint. Its first byte goes to its column's head and the rest to the tail,
 * because the two differ greatly in what bytes they hold. Every block starts from nothing. */
#ifndef GPUTAPE_FORMAT_COLUMNS_H
#define GPUTAPE_FORMAT_COLUMNS_H

#include "format/schema.h"

struct column_writer {
    struct buffer head, tail;
    uint64_t previous;
    uint64_t seen; /* 0 if every value was */
};

struct kind_writer {
    const struct record_layout *layout;
    size_t count;
    struct column_writer *columns;
};

/* A zeroed encoder is empty. */
struct column_encoder {
    struct kind_writer kinds[RECORD_KINDS];
    struct buffer order, bytes;
    uint64_t last_time, last_ticks;
    size_t value_count;
};

/* A block's payload, and the places in it where the sort of data changes. */
struct payload {
    struct buffer bytes;
    VECTOR(size_t) boundaries;
};

void column_encoder_add(struct column_encoder *encoder, const struct record *record);

/* Replaces the payload with the records added, and empties the encoder. */
void column_encoder_finish(struct column_encoder *encoder, struct payload *payload);
void column_encoder_free(struct column_encoder *encoder);

/* The most that the payload could take. */
static inline size_t column_encoder_bound(const struct column_encoder *encoder)
{
    return encoder->order.count + encoder->bytes.count + encoder->value_count * VARINT_MAX_BYTES;
}

struct column_reader {
    const uint8_t *head; /* NULL if every value is 0 */
    struct cursor tail;
    uint64_t previous;
    struct stored_field field;
    uint32_t slot; /* of a time or ticks: its position among its record's */
    bool has_tail;
};

/* Where a record goes in a run, and where its times and its ticks go among the run's. */
typedef uint64_t record_place;

struct kind_reader {
    record_place *next_place, *places; /* of its records in the run being made */
    record_place step;                 /* from one record's place to the next's */
    const char *pattern;               /* a record with what all of the kind have in common */
    size_t left;
    uint32_t first_column, column_count;
    uint32_t size; /* 0 if we do not know the kind */
    bool has_bytes;
};

/* A time or ticks, as stored, and where in the run its sum goes. */
struct difference {
    uint64_t coded, offset;
};

/* A zeroed decoder has no records. */
struct column_decoder {
    struct kind_reader kinds[RECORD_KINDS];
    /* The kinds' steps again, but 0 for one that is absent or has trailing bytes. */
    record_place plain_steps[RECORD_KINDS];
    VECTOR(uint8_t) present; /* kinds */
    VECTOR(struct column_reader) columns;
    VECTOR(record_place) places;
    VECTOR(struct difference) differences; /* the times, and then the ticks */
    struct buffer patterns;
    struct cursor order, bytes;
    uint64_t last_time, last_ticks;
    bool malformed;
    bool skims; /* set by its owner: it gives only definitions */
};

/* The payload must stay until its last record has been read. False if it is malformed. */
bool column_decoder_begin(struct column_decoder *decoder, const struct schema *schema,
                          struct cursor payload);

/* Appends the next few hundred records of the kinds that we know, one after another. False, with
 * nothing added, at the end or at a malformed part. */
bool column_decoder_next_run(struct column_decoder *decoder, struct buffer *records);
void column_decoder_free(struct column_decoder *decoder);

#endif
