/* A thread that does slow work in order, so that the sampler never waits for it. */
#ifndef GPUTAPE_COLLECT_SAMPLING_ERRANDS_H
#define GPUTAPE_COLLECT_SAMPLING_ERRANDS_H

#include <stdbool.h>

struct errands;

struct errands *errands_open(void);

/* It is never done if no thread can be started. */
void errands_add(struct errands *errands, void (*run)(void *subject), void *subject);

/* Drops those not begun. False if one is still running: nobody waits for it, and so what it uses
 * must stay. */
bool errands_close(struct errands *errands);

#endif
