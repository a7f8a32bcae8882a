/* Copies a process's records out of its channel, in causal order, and gives their room back.
 *
 * A look notes how far each part has been written: devices' chunks first, then hosts', then the
 * ring. Its pieces come in the opposite order, so that none refers to anything that has not come.
 */
#ifndef GPUTAPE_COLLECT_CHANNEL_READER_H
#define GPUTAPE_COLLECT_CHANNEL_READER_H

#include "base/vector.h"
#include "format/channel.h"

struct channel_reader;

enum piece_kind {
    PIECE_OF_RING,
    PIECE_FORESEEN, /* of a host's chunk. It comes before any of those, and again in its turn. */
    PIECE_OF_CHUNK,
    PIECE_MALFORMED, /* it has no bytes */
};

/* The bytes are the taker's to change, until it takes the next piece. They are not checked. */
struct channel_piece {
    enum piece_kind kind;
    uint32_t thread; /* by the process's id */
    char *bytes;
    size_t size;
};

struct channel_reader *channel_reader_open(struct channel *channel, struct channel_shape shape);
void channel_reader_close(struct channel_reader *reader);

/* Once the last look's pieces are all taken. With `foresees`, they include all host records that
 * happened before any of this look's. Returns the share of the chunks that were full. */
double channel_reader_look(struct channel_reader *reader, bool foresees);

/* False when there are no more. */
bool channel_reader_take(struct channel_reader *reader, struct channel_piece *piece);

/* Runs slow work, which must not use a reader. Meanwhile it moves what all channels hold into our
 * own memory, so that no process has to drop records. Those are the next pieces to be taken. */
void channel_readers_keep_up_during(void (*work)(void *context), void *context);

#endif
