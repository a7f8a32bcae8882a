/* What a process that is not attached tells a collector. It is one packet, with no answer, and the
 * same for every build. Usable inside a traced process. */
#ifndef GPUTAPE_FORMAT_NOTICES_H
#define GPUTAPE_FORMAT_NOTICES_H

#include "format/requests.h"

#include <unistd.h>

enum notice_kind {
    NOTICE_FOREIGN_APIS = 1, /* `value` is a set, as in gpu_libraries.h */
    NOTICE_NESTED_RECORDER,  /* a recorder below this one has recorded a GPU's use */
};

/* It reads as the beginning of a request. */
struct notice {
    uint64_t no_layout_version;
    uint32_t kind, value;
};

static inline void notice_send(const char *collector, enum notice_kind kind, uint32_t value)
{
    struct notice notice = {0, kind, value};
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return;
    struct sockaddr_un abstract, named;
    if (connect(connection, (struct sockaddr *)&abstract,
                collector_address(collector, true, &abstract)) == 0 ||
        connect(connection, (struct sockaddr *)&named,
                collector_address(collector, false, &named)) == 0)
        send(connection, &notice, sizeof notice, MSG_NOSIGNAL);
    close(connection);
}

#endif
