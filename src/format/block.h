/* The frame around each part of a tape. docs/tape-format.md describes the whole. */
#ifndef GPUTAPE_FORMAT_BLOCK_H
#define GPUTAPE_FORMAT_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tapes are little-endian");

#define BLOCK_MAGIC "\x89GTAPE\r\n"
enum { BLOCK_MAGIC_BYTES = 8, TAPE_VERSION = 1, TAPE_UUID_BYTES = 16 };

enum block_type {
    BLOCK_SEGMENT = 1, /* the tape's identity and schema */
    BLOCK_RESTATEMENT, /* records of what was open when the segment began */
    BLOCK_RECORDS,
    BLOCK_END,   /* the writer finished; it repeats the identity and schema */
    BLOCK_INDEX, /* ends a segment, and sums it up: see tape_index.h */
};

/* A zstd frame with a checksum follows. */
struct block_header {
    char magic[BLOCK_MAGIC_BYTES];
    uint16_t version;
    uint16_t type;
    uint32_t sequence;
    uint32_t stored_bytes;
    uint32_t decoded_bytes;
    int64_t time_ns;  /* nothing in earlier segments happened later */
    uint32_t tape_id; /* the first bytes of the UUID */
    uint32_t check;   /* CRC-32C of the fields above */
};
_Static_assert(sizeof(struct block_header) == 40, "this is a file format");

/* Fills in the magic, the version and the check. */
void block_header_seal(struct block_header *header);

/* It may still be of a later version. */
bool block_header_is_sound(const struct block_header *header);

#endif
