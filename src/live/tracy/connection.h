/* A viewer's socket. Sending waits for the viewer, and meanwhile the tape is not read further:
 * that is all that keeps memory flat behind a slow one. */
#ifndef GPUTAPE_LIVE_TRACY_CONNECTION_H
#define GPUTAPE_LIVE_TRACY_CONNECTION_H

#include "base/vector.h"
#include "live/tracy/wire.h"

#include <stdatomic.h>

/* What every connection of a server shares. */
struct doorway {
    int listener;
    int wake; /* an eventfd, readable once `closing` is set */
    /* From then on a viewer is given up if it takes nothing for a while, or at once if `hurried`.
     */
    atomic_bool closing, hurried;
    uint32_t last_refused; /* version */
    bool told_of_stranger;
};

struct connection {
    struct doorway *doorway;
    int socket;
    uint32_t version;
    bool ended; /* the viewer has left, or was given up */
    int64_t progress_ns;
    struct buffer queries, packed;
    size_t queries_read;
};

struct query {
    uint8_t type; /* enum wire_query */
    uint64_t subject;
};

/* Waits for a viewer that speaks a version of ours. False once the doorway is closing and none is
 * waiting. */
bool connection_accept(struct connection *connection, struct doorway *doorway);
void connection_close(struct connection *connection);

void connection_send(struct connection *connection, const void *bytes, size_t size);
/* For `struct wire`, with a connection as its context. */
void connection_send_frame(void *context, const char *frame, size_t size);

/* Takes in queries for up to that long, and turns away other viewers. */
void connection_listen(struct connection *connection, int milliseconds);
bool connection_next_query(struct connection *connection, struct query *query);

#endif
