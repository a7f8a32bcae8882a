/* Any bytes as a tape's blocks, past their checksums and compression: schemas and columns.
 *
 * The input is a run of pieces, each a `struct piece` and its payload. */
#include "../index_checks.h"
#include "../script.h"

#include "format/block.h"

#include <string.h>

enum twist {
    TWIST_OUR_SCHEMA = 1 << 0, /* an identity takes the payload's place */
    TWIST_UNSEALED = 1 << 1,   /* the payload goes into the file as it is */
    TWIST_SKIPPED = 1 << 2,    /* a block seems to be missing before it */
    TWIST_CUT = 1 << 3,
    TWIST_FLIPPED = 1 << 4,
};

struct piece {
    uint8_t type, twists;
    uint16_t size;
    int16_t time_us;
    uint16_t damage_at; /* back from the file's end */
};

static void append_piece(struct buffer *tape, struct block_header *header, struct piece piece,
                         const uint8_t *bytes)
{
    struct buffer payload = {0};
    if (piece.twists & TWIST_OUR_SCHEMA)
        append_identity(&payload, 0, 1);
    else
        buffer_append(&payload, bytes, piece.size);
    header->type = piece.type;
    header->time_ns = piece.time_us * MICROSECOND_NS;
    header->sequence += (piece.twists & TWIST_SKIPPED) != 0;
    if (piece.twists & TWIST_UNSEALED)
        buffer_append(tape, payload.items, payload.count);
    else
        append_block(tape, header, payload.items, payload.count);
    if (piece.twists & TWIST_FLIPPED && piece.damage_at < tape->count)
        tape->items[tape->count - 1 - piece.damage_at] ^= 1;
    if (piece.twists & TWIST_CUT)
        tape->count -= LESSER(piece.damage_at, tape->count);
    VECTOR_FREE(&payload);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    const char *path = "blocks.tape";
    struct buffer tape = {0};
    struct block_header header = {0};
    struct piece piece;
    for (size_t at = 0; at + sizeof piece <= size; at += piece.size) {
        memcpy(&piece, bytes + at, sizeof piece);
        at += sizeof piece;
        piece.size = LESSER(piece.size, size - at);
        append_piece(&tape, &header, piece, bytes + at);
    }
    write_file(path, tape.items, tape.count);
    struct timeline_options slice = {.from_ns = 51 * MILLISECOND_NS, .to_ns = SECOND_NS};
    struct health health;
    if (check_timeline(&path, 1, size % 4 ? NULL : &slice, &health))
        REQUIRE(health.torn_bytes <= tape.count);
    if (fuzz_is_replay || size % 4 == 1)
        check_any_jobs(&path, 1, false);
    check_index(path, size % 32);
    VECTOR_FREE(&tape);
}
