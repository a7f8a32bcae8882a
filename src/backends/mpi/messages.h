/* Numbers point-to-point messages, so that a reader can pair each send with its receive.
 *
 * MPI keeps in order the messages that agree in communicator, sender, receiver and tag. Both ends
 * count those, also while nothing is recorded, and so agree without a word between them.
 * Communicators with the same members count as one, since nothing tells them apart on both. */
#ifndef GPUTAPE_BACKENDS_MPI_MESSAGES_H
#define GPUTAPE_BACKENDS_MPI_MESSAGES_H

#include "backends/mpi/call.h"

/* Both are for an outermost call. The first may put a status of ours where the program wants none.
 */
void messages_before(struct call *call);
void messages_after(struct call *call, bool has_succeeded);

#endif
