/* What the system tells of another process. */
#ifndef GPUTAPE_COLLECT_PROCESS_FACTS_H
#define GPUTAPE_COLLECT_PROCESS_FACTS_H

#include "base/vector.h"

#include <stdbool.h>
#include <sys/types.h>

/* Replaces the contents with those of /proc/PID/NAME. False if that cannot be read, or is empty. */
bool process_read(pid_t pid, const char *name, struct buffer *contents);

/* Its short name, as `ps` shows it. */
struct process_name {
    char text[32];
};
struct process_name process_name(pid_t pid);

/* 0 if it has gone. */
pid_t process_parent(pid_t pid);

/* Whether it is a fork that has not been through exec. */
bool process_is_bare_fork(pid_t pid);

/* How long ago it began, to within a clock tick; or -1 if that is not known. */
int64_t process_age_ns(pid_t pid);

/* A number that changes when it goes through exec, and is 0 once it has ended. */
uint64_t process_image(pid_t pid);

struct pid_list {
    pid_t *items;
    size_t count, capacity;
};

/* Appends the children that one of its threads has started. */
void process_list_children(pid_t pid, pid_t tid, struct pid_list *children);

/* The signal that an ended process died of, or 0 for none or unknown. Once it has been reaped, only
 * Linux 6.15 and later can tell, by the descriptor. */
int process_fatal_signal(pid_t pid, int pid_descriptor);

#endif
