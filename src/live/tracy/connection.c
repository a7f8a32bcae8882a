#include "live/tracy/connection.h"

#include "base/clock.h"
#include "live/listening.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <lz4.h>

enum {
    /* A viewer keeps at most 8,192 queries open. */
    MAX_QUERY_BYTES = 1 << 20,
    PACKED_SIZE = WIRE_FRAME_SIZE + WIRE_FRAME_SIZE / 255 + 16,
    HELLO_LIMIT_MS = 2000,
    BUSY_HELLO_LIMIT_MS = 100,
    SEND_WAIT_MS = 100,
};

#define CLOSING_PATIENCE_NS (5 * SECOND_NS)

/* ---- Newcomers ---- */

static uint32_t read_hello(int socket, int limit_ms)
{
    unsigned char hello[WIRE_HELLO_SIZE];
    int64_t deadline_ns = clock_monotonic_ns() + limit_ms * MILLISECOND_NS;
    for (size_t size = 0; size < sizeof hello;) {
        int64_t left_ms = (deadline_ns - clock_monotonic_ns()) / MILLISECOND_NS;
        if (left_ms < 0)
            return 0;
        poll(&(struct pollfd){socket, POLLIN}, 1, (int)left_ms + 1);
        ssize_t count = recv(socket, hello + size, sizeof hello - size, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            return 0;
        size += GREATER(count, 0);
    }
    return wire_read_hello(hello);
}

static int accept_socket(const struct doorway *doorway)
{
    return accept4(doorway->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static void reply(int socket, enum wire_handshake handshake)
{
    send(socket, &(uint8_t){handshake}, 1, MSG_NOSIGNAL);
}

static void refuse_version(struct doorway *doorway, int socket, uint32_t version)
{
    /* The protocol can only say no, so the rest is said here. */
    if (doorway->last_refused != version)
        fprintf(stderr, "gputape: a viewer of protocol %u was refused; use " WIRE_VERSIONS "\n",
                version);
    doorway->last_refused = version;
    reply(socket, HANDSHAKE_MISMATCH);
}

static void refuse_stranger(struct doorway *doorway, int socket)
{
    if (!doorway->told_of_stranger)
        fputs("gputape: a viewer was refused, as it is not known to be yours; --listen 0.0.0.0 "
              "admits anyone\n",
              stderr);
    doorway->told_of_stranger = true;
    close(socket);
}

bool connection_accept(struct connection *connection, struct doorway *doorway)
{
    while (!doorway->hurried) {
        bool closing = doorway->closing;
        int socket = accept_socket(doorway);
        if (socket < 0) {
            if (closing)
                return false;
            if (errno != EAGAIN) /* such as no descriptors left, which poll would not wait out */
                clock_sleep_ns(10 * MILLISECOND_NS);
            poll((struct pollfd[]){{doorway->listener, POLLIN}, {doorway->wake, POLLIN}}, 2, -1);
            continue;
        }
        uint32_t version = read_hello(socket, HELLO_LIMIT_MS);
        if (version && !listening_admits(doorway->listener, socket)) {
            refuse_stranger(doorway, socket);
            continue;
        }
        if (wire_speaks(version)) {
            setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            *connection =
                (struct connection){doorway, socket, version, .progress_ns = clock_monotonic_ns()};
            return true;
        }
        if (version)
            refuse_version(doorway, socket, version);
        close(socket);
    }
    return false;
}

static void turn_away(struct doorway *doorway)
{
    int socket = accept_socket(doorway);
    if (socket < 0)
        return;
    if (read_hello(socket, BUSY_HELLO_LIMIT_MS))
        reply(socket, HANDSHAKE_BUSY);
    close(socket);
}

void connection_close(struct connection *connection)
{
    close(connection->socket);
    VECTOR_FREE(&connection->queries);
    VECTOR_FREE(&connection->packed);
}

/* ---- Queries ---- */

static void receive(struct connection *connection)
{
    char bytes[16384];
    ssize_t count;
    while ((count = recv(connection->socket, bytes, sizeof bytes, 0)) > 0 &&
           connection->queries.count < MAX_QUERY_BYTES)
        buffer_append(&connection->queries, bytes, count);
    if (count >= 0 || (errno != EAGAIN && errno != EINTR))
        connection->ended = true;
}

static void await(struct connection *connection, short events, int milliseconds)
{
    struct doorway *doorway = connection->doorway;
    struct pollfd watched[] = {{connection->socket, events}, {doorway->listener, POLLIN}};
    if (poll(watched, COUNT_OF(watched), milliseconds) > 0) {
        /* First, since the newcomer may be this viewer returning. */
        receive(connection);
        if (!connection->ended && watched[1].revents)
            turn_away(doorway);
    }
    if (!doorway->closing)
        connection->progress_ns = clock_monotonic_ns();
    else if (doorway->hurried ||
             clock_monotonic_ns() - connection->progress_ns > CLOSING_PATIENCE_NS)
        connection->ended = true;
}

void connection_listen(struct connection *connection, int milliseconds)
{
    if (!connection->ended)
        await(connection, POLLIN, milliseconds);
}

bool connection_next_query(struct connection *connection, struct query *query)
{
    struct buffer *queries = &connection->queries;
    size_t left = queries->count - connection->queries_read;
    if (left < WIRE_QUERY_SIZE) {
        if (connection->queries_read)
            memmove(queries->items, queries->items + connection->queries_read, left);
        queries->count = left;
        connection->queries_read = 0;
        return false;
    }
    const char *bytes = queries->items + connection->queries_read;
    query->type = (uint8_t)bytes[0];
    memcpy(&query->subject, bytes + 1, sizeof query->subject);
    connection->queries_read += WIRE_QUERY_SIZE;
    return true;
}

/* ---- Frames ---- */

void connection_send(struct connection *connection, const void *bytes, size_t size)
{
    for (const char *at = bytes, *end = at + size; at < end && !connection->ended;) {
        ssize_t count = send(connection->socket, at, end - at, MSG_NOSIGNAL);
        if (count >= 0) {
            at += count;
            connection->progress_ns = clock_monotonic_ns();
        } else if (errno == EAGAIN || errno == EINTR) {
            await(connection, POLLIN | POLLOUT, SEND_WAIT_MS);
        } else {
            receive(connection);
            connection->ended = true;
        }
    }
}

void connection_send_frame(void *context, const char *frame, size_t size)
{
    struct connection *connection = context;
    uint32_t packed_size;
    VECTOR_RESERVE(&connection->packed, sizeof packed_size + PACKED_SIZE);
    packed_size = LZ4_compress_default(frame, connection->packed.items + sizeof packed_size,
                                       (int)size, PACKED_SIZE);
    memcpy(connection->packed.items, &packed_size, sizeof packed_size);
    connection_send(connection, connection->packed.items, sizeof packed_size + packed_size);
}
