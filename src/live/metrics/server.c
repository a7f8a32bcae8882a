#include "live/metrics/server.h"

#include "base/clock.h"
#include "live/listening.h"
#include "live/metrics/exposition.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MOST_CLIENTS = 16, MOST_REQUEST_BYTES = 8192, FOLLOW_INTERVAL_MS = 100 };
#define CLIENT_PATIENCE_NS (10 * SECOND_NS)
#define TAPE_PATIENCE_NS (30 * SECOND_NS)

struct client {
    int descriptor; /* -1 if the place is free */
    int64_t deadline_ns;
    struct buffer request, response;
    size_t sent;
};

struct metrics_server {
    int listener, wake;
    char url[NI_MAXHOST + 32];
    struct client clients[MOST_CLIENTS];
    struct follower *follower;
    struct exposition exposition;
    uint64_t refused; /* clients that were garbled, too slow or crowded out */
};

static struct addrinfo *parse_address(const char *address, struct error *error)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    char *host = colon ? text_format("%.*s", (int)(colon - address), address) : text_copy("");
    char *bare = host + (*host == '[');
    bare[strcspn(bare, "]")] = 0;
    struct addrinfo *place = NULL;
    struct addrinfo wanted = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                              .ai_socktype = SOCK_STREAM};
    bool is_port = *port && strlen(port) <= 5 && !port[strspn(port, "0123456789")] &&
                   strtol(port, NULL, 10) <= UINT16_MAX;
    if (!is_port || getaddrinfo(*bare && strcmp(bare, "localhost") != 0 ? bare : "127.0.0.1", port,
                                &wanted, &place) != 0)
        error_set(error,
                  "--metrics takes a port, such as 9400, or a numeric address and a port, not '%s'",
                  address);
    free(host);
    return place;
}

struct metrics_server *metrics_server_open(const char *address, struct error *error)
{
    struct addrinfo *place = parse_address(address, error);
    if (!place)
        return NULL;
    struct metrics_server *server = NEW(struct metrics_server);
    for (size_t i = 0; i < MOST_CLIENTS; i++)
        server->clients[i].descriptor = -1;
    server->wake = eventfd(0, EFD_CLOEXEC);
    server->listener = server->wake < 0 ? -1 : listening_open(place, 4 * MOST_CLIENTS);
    if (server->listener < 0) {
        error_set(error, "cannot serve metrics on %s: %s", address, strerror(errno));
        metrics_server_close(server);
        server = NULL;
    } else {
        snprintf(server->url, sizeof server->url, "http://%s/metrics",
                 listening_name(server->listener).text);
    }
    freeaddrinfo(place);
    return server;
}

static void drop(struct client *client)
{
    if (client->descriptor >= 0)
        close(client->descriptor);
    VECTOR_FREE(&client->request);
    VECTOR_FREE(&client->response);
    *client = (struct client){.descriptor = -1};
}

void metrics_server_close(struct metrics_server *server)
{
    for (size_t i = 0; i < MOST_CLIENTS; i++)
        drop(&server->clients[i]);
    exposition_free(&server->exposition);
    follower_close(server->follower);
    close(server->listener);
    close(server->wake);
    free(server);
}

const char *metrics_server_url(const struct metrics_server *server)
{
    return server->url;
}

void metrics_server_stop(struct metrics_server *server)
{
    eventfd_write(server->wake, 1);
}

static void write_metrics(struct metrics_server *server, struct buffer *body)
{
    struct run_totals reading = {0};
    follower_read(server->follower, &reading);
    exposition_write(&server->exposition, &reading, body);
    run_totals_free(&reading);
    buffer_printf(
        body,
        "# HELP gputape_refused_clients_total Clients that were garbled or too slow.\n"
        "# TYPE gputape_refused_clients_total counter\ngputape_refused_clients_total %llu\n",
        (unsigned long long)server->refused);
}

static void respond(struct metrics_server *server, struct client *client, bool whole)
{
    const char *request = buffer_text(&client->request), *path = strchr(request, ' '),
               *status = "200 OK";
    bool head = strncmp(request, "HEAD ", 5) == 0;
    size_t length = path ? strcspn(++path, " ?\r\n") : 0;
    struct buffer body = {0};
    if (!whole || (!head && strncmp(request, "GET ", 4) != 0)) {
        status = "400 Bad Request";
        server->refused++;
    } else if (strncmp(path, "/metrics", length) != 0 ||
               (length != 1 && length != strlen("/metrics"))) {
        status = "404 Not Found";
    }
    if (*status == '2')
        write_metrics(server, &body);
    else
        buffer_append_text(&body, "Only GET /metrics is served.\n");
    buffer_printf(&client->response,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  status, body.count, head ? "" : buffer_text(&body));
    VECTOR_FREE(&body);
}

static void serve(struct metrics_server *server, struct client *client)
{
    char bytes[MOST_REQUEST_BYTES];
    struct buffer *request = &client->request, *response = &client->response;
    ssize_t size = response->count ? send(client->descriptor, response->items + client->sent,
                                          response->count - client->sent, MSG_NOSIGNAL)
                                   : recv(client->descriptor, bytes, sizeof bytes, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0 || (response->count && (client->sent += (size_t)size) == response->count)) {
        drop(client);
    } else if (!response->count) {
        buffer_append(request, bytes, (size_t)size);
        bool whole = memmem(request->items, request->count, "\n\r\n", 3) ||
                     memmem(request->items, request->count, "\n\n", 2);
        if (whole || request->count >= MOST_REQUEST_BYTES)
            respond(server, client, whole);
    }
}

/* With no place free, the one that has had longest gives way. */
static void admit(struct metrics_server *server)
{
    int descriptor = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (descriptor < 0) {
        clock_sleep_ns(MILLISECOND_NS); /* with no descriptors left, the listener stays ready */
        return;
    }
    struct client *place = server->clients;
    for (struct client *client = place; client < server->clients + MOST_CLIENTS; client++)
        place = client->deadline_ns < place->deadline_ns ? client : place;
    server->refused += place->descriptor >= 0;
    drop(place);
    *place = (struct client){descriptor, clock_monotonic_ns() + CLIENT_PATIENCE_NS};
}

bool metrics_server_run(struct metrics_server *server, const char *tape, struct error *error)
{
    enum { WAKE = MOST_CLIENTS, LISTENER, WATCHED };
    /* The collector writes the tape's first bytes in its own time. */
    int64_t deadline_ns = clock_monotonic_ns() + TAPE_PATIENCE_NS;
    /* Any user can ask, as Prometheus is seldom the owner, so names are redacted. */
    while (!(server->follower = follower_open(&tape, 1, 0, true, error))) {
        if (poll(&(struct pollfd){server->wake, POLLIN}, 1, FOLLOW_INTERVAL_MS) > 0)
            return true;
        if (clock_monotonic_ns() > deadline_ns) {
            shutdown(server->listener, SHUT_RDWR);
            return false;
        }
    }
    for (;;) {
        struct pollfd watched[WATCHED] = {
            [WAKE] = {server->wake, POLLIN}, [LISTENER] = {server->listener, POLLIN}};
        for (size_t i = 0; i < MOST_CLIENTS; i++)
            watched[i] = (struct pollfd){server->clients[i].descriptor,
                                         server->clients[i].response.count ? POLLOUT : POLLIN};
        poll(watched, WATCHED,
             follower_advance(server->follower) == FOLLOWER_BEHIND ? 0 : FOLLOW_INTERVAL_MS);
        if (watched[WAKE].revents)
            return true;
        for (size_t i = 0; i < MOST_CLIENTS; i++) {
            struct client *client = &server->clients[i];
            if (watched[i].revents)
                serve(server, client);
            if (client->descriptor >= 0 && clock_monotonic_ns() > client->deadline_ns) {
                server->refused++;
                drop(client);
            }
        }
        if (watched[LISTENER].revents)
            admit(server);
    }
}
