/* Serves tapes to Tracy's viewer or its capture tool, one at a time. Each gets a timeline of its
 * own, read from the files, so it may come late, leave and return, and can delay nobody. */
#ifndef GPUTAPE_LIVE_TRACY_SERVER_H
#define GPUTAPE_LIVE_TRACY_SERVER_H

#include "timeline/timeline.h"

struct tracy_server;

struct tracy_address {
    const char *host; /* a numeric address; NULL is loopback */
    const char *port; /* as typed, where 0 is any; NULL is the first free one from `usual_port` */
    int usual_port;
};

struct tracy_programme {
    const char *const *paths;
    size_t path_count;
    struct timeline_options options;
    /* If not 0, the tape began when the server did, and a viewer gets only this much of the past.
     */
    int64_t history_ns;
    const struct job *job; /* if not NULL, read in place of the paths */
};

struct tracy_server *tracy_server_open(const struct tracy_address *address, struct error *error);
void tracy_server_close(struct tracy_server *server);

/* Such as "127.0.0.1:8086". */
const char *tracy_server_address(const struct tracy_server *server);

enum tracy_outcome {
    TRACY_SERVED,   /* a viewer has had all of it */
    TRACY_UNSERVED, /* it was stopped first */
    TRACY_FAILED,
};

enum tracy_outcome tracy_server_run(struct tracy_server *server,
                                    const struct tracy_programme *programme, struct error *error);

/* From any thread: makes the run end once a viewer that is there has had the tapes as they are,
 * or has taken nothing for five seconds; with `hurry`, at once. */
void tracy_server_stop(struct tracy_server *server, bool hurry);

#endif
