/* A thread that asks again and again whether the GPU has finished is waiting for it.
 *
 * Such a loop becomes one call of the kind CALL_WAIT, which is written when the loop ends. Queries
 * are no loop if the thread computes, pauses for long or records anything between them. */
#ifndef GPUTAPE_RUNTIME_POLLS_H
#define GPUTAPE_RUNTIME_POLLS_H

#include "runtime/runtime.h"

/* A wait whose time limit is at most this is only a query. */
enum { LONGEST_POLL_NS = 10000 };

/* Comes after each query. `subject` is any number for what was asked about. If this answer ends a
 * loop, it begins that call, which the caller ends, and returns when the loop began. Else 0. */
GTRT_EXPORT int64_t gtrt_poll_answered(enum api api, uint32_t name, uint64_t subject, bool is_done);

/* The thread has entered another call, so a loop of its own has given up. */
struct thread;
void polls_give_up(struct thread *thread);

#endif
