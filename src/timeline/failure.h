/* Whether a recorded program failed, from its tape's properties. */
#ifndef GPUTAPE_TIMELINE_FAILURE_H
#define GPUTAPE_TIMELINE_FAILURE_H

#include "timeline/model.h"

/* Writes a phrase such as "the program died of SIGSEGV", or leaves `text` alone if all ended well.
 */
void failure_describe(const struct property *properties, char *text, size_t size);

#endif
