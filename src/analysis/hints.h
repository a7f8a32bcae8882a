/* What a host is waiting for, from the exact functions of libraries that we know. The names of a
 * user's own functions say nothing. */
#ifndef GPUTAPE_ANALYSIS_HINTS_H
#define GPUTAPE_ANALYSIS_HINTS_H

#include "timeline/timeline.h"

enum hint {
    HINT_NONE,
    HINT_DATA,
    /* It waits for events, as a server does but a client may. That labels time, and removes none.
     */
    HINT_EVENTS,
    /* A server waits for its next request. */
    HINT_REQUESTS,
};

enum hint hint_of_scope(const char *name);
enum hint hint_of_stack(const struct stack *stack);

#endif
