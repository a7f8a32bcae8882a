/* Unpacks and mends a file on a thread of its own, a few pieces ahead of the parser. */
#ifndef GPUTAPE_TIMELINE_IMPORTERS_JSON_FEED_H
#define GPUTAPE_TIMELINE_IMPORTERS_JSON_FEED_H

#include "base/error.h"
#include "base/room.h"
#include "timeline/importers/json/mend.h"
#include "timeline/unpack.h"

enum { PIECE_BYTES = ROOM(128 << 10, 1 << 10) };

struct piece {
    uint64_t offset;      /* in the unpacked file */
    struct mender before; /* to find positions again */
    size_t size, mended_size;
    char bytes[PIECE_BYTES], mended[MENDED_SIZE(PIECE_BYTES)];
};

/* The descriptor stays the caller's. */
struct json_feed *json_feed_open(struct unpacker *file);
void json_feed_close(struct json_feed *feed);

/* A piece that is the caller's until the next call. The last is empty; NULL is a failure. */
struct piece *json_feed_next(struct json_feed *feed, struct error *error);

#endif
