/* A bar on standard error, if that is a terminal and the read is long. */
#ifndef GPUTAPE_CLI_PROGRESS_H
#define GPUTAPE_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Start it zeroed, draw it now and then, and end it before printing anything. */
struct progress {
    int64_t next_draw_ns;
    bool drawn;
};

void progress_draw(struct progress *progress, double share);
void progress_end(struct progress *progress);

#endif
