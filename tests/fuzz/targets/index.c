/* Any bytes as index blocks: the list of segments, and their levels.
 *
 * The input is a run of pieces, each a `struct piece` and the levels of one segment. */
#include "../commands.h"
#include "../index_checks.h"
#include "../script.h"

#include "format/block.h"
#include "format/varint.h"

#include <string.h>

enum twist {
    TWIST_NO_SEGMENT = 1 << 0,
    TWIST_NO_INDEX = 1 << 1,
    TWIST_NESTED = 1 << 2, /* the segment's first block lies inside another */
    TWIST_CUT = 1 << 3,
    TWIST_END = 1 << 4,
};

struct piece {
    uint16_t size;
    uint8_t twists, shift;
    int16_t error; /* in the distance back to the segment's start, or the bytes cut */
};

static void append_identity_block(struct buffer *tape, struct block_header *header, unsigned type)
{
    struct buffer identity = {0};
    append_identity(&identity, 0, 1);
    header->type = (uint16_t)type;
    append_block(tape, header, identity.items, identity.count);
    VECTOR_FREE(&identity);
}

static void append_piece(struct buffer *tape, struct block_header *header, struct piece piece,
                         const uint8_t *levels)
{
    if (piece.twists & TWIST_NESTED) {
        struct block_header outer = {.type = BLOCK_RECORDS, .stored_bytes = (uint16_t)piece.error};
        block_header_seal(&outer);
        buffer_append(tape, &outer, sizeof outer);
    }
    size_t start = tape->count;
    if (!(piece.twists & TWIST_NO_SEGMENT))
        append_identity_block(tape, header, BLOCK_SEGMENT);
    struct buffer payload = {0};
    varint_append(&payload, tape->count - start + (uint64_t)(piece.twists ? 0 : piece.error));
    varint_append(&payload, 0);
    buffer_append(&payload, levels, piece.size);
    header->type = BLOCK_INDEX;
    if (!(piece.twists & TWIST_NO_INDEX))
        append_block(tape, header, payload.items, payload.count);
    if (piece.twists & TWIST_END)
        append_identity_block(tape, header, BLOCK_END);
    if (piece.twists & TWIST_CUT)
        tape->count -= LESSER((uint16_t)piece.error, tape->count);
    VECTOR_FREE(&payload);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    const char *path = "index.tape";
    struct buffer tape = {0};
    struct block_header header = {0};
    struct piece piece = {0};
    for (size_t at = 0; at + sizeof piece <= size; at += piece.size) {
        memcpy(&piece, bytes + at, sizeof piece);
        at += sizeof piece;
        piece.size = LESSER(piece.size, size - at);
        append_piece(&tape, &header, piece, bytes + at);
    }
    write_file(path, tape.items, tape.count);
    check_index(path, piece.shift % 63);
    check_json_lines("dump --levels=1h", path);
    VECTOR_FREE(&tape);
}
