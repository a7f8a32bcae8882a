/* What `record` added to the program's environment, so that it can be added again for a child that
 * is given an environment of its own.
 *
 * The variable holds entries, each ended by ADDITION_END: a place, a list's separator, and
 * NAME=value. They apply in order. Variables that begin with GPUTAPE_ are ours whole, and are not
 * listed. */
#ifndef GPUTAPE_FORMAT_ADDITIONS_H
#define GPUTAPE_FORMAT_ADDITIONS_H

#define OWN_VARIABLE_PREFIX "GPUTAPE_"
#define ADDITIONS_VARIABLE "GPUTAPE_ADDITIONS"
#define ADDITION_END '\x1f'

enum addition_place { ADDITION_IF_UNSET = 'd', ADDITION_FIRST = 'f', ADDITION_LAST = 'l' };

#endif
