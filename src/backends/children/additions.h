/* Gives a child's own environment, or a list in it that was replaced, what `record` added to its
 * parent's. All this may run between
 * vfork and exec, so it allocates nothing and changes no global. */
#ifndef GPUTAPE_BACKENDS_CHILDREN_ADDITIONS_H
#define GPUTAPE_BACKENDS_CHILDREN_ADDITIONS_H

#include <stddef.h>

/* The collector's address as this process was given it, or NULL. */
const char *additions_collector(void);

/* The room that additions_apply() needs, in pointers; or 0 if the environment is to stay as it is.
 */
size_t additions_room(char *const *environment, char *const *arguments);
char *const *additions_apply(char *const *environment, char **room);

#endif
