/* Looks through a process's descendants for those that use a GPU out of a tape's sight.
 *
 * A process shows that by the drivers and devices in its memory map. Reading that can block, so a
 * thread does it. It looks often at a young process and seldom at an old one, and rests so as to
 * take about a hundredth of a core. */
#ifndef GPUTAPE_COLLECT_DESCENDANTS_H
#define GPUTAPE_COLLECT_DESCENDANTS_H

#include "collect/process_facts.h"

struct missed_process {
    pid_t pid;
    struct process_name name;
    const char *reason; /* to follow "because" */
};

struct descendants;

/* `collector` is the address that they should reach, or NULL if `root` started its collector.
 * Returns NULL, which the functions below accept, if no thread can be started. */
struct descendants *descendants_watch(pid_t root, const char *collector);

/* Only by this is a child known to have joined a collector that `root` started. */
void descendants_note_attached(struct descendants *descendants, pid_t pid);

/* Gives each such process once. */
bool descendants_take_missed(struct descendants *descendants, struct missed_process *missed);

/* The APIs that no back end records, among those that they were seen to load. */
uint32_t descendants_foreign_apis(struct descendants *descendants);

/* After this, nothing more is found. */
void descendants_stop(struct descendants *descendants);
void descendants_free(struct descendants *descendants);

#endif
