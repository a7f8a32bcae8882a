/* Puts tracing's costs into a collector's tapes. Those in the cache go in as soon as a process has
 * a device. The others are measured once the program has ended, and added to its finished tapes. */
#ifndef GPUTAPE_COLLECT_COSTS_COST_KEEPER_H
#define GPUTAPE_COLLECT_COSTS_COST_KEEPER_H

#include "collect/traced_process.h"

struct cost_keeper;

/* It reads the cache now, and never while a program runs. NULL if the user wants no costs, which
 * the other functions take. */
struct cost_keeper *cost_keeper_open(void);

/* After a process's definitions and properties have been read. */
void cost_keeper_visit(struct cost_keeper *keeper, struct traced_process *traced);

/* A finished tape, which is to get what is measured. */
void cost_keeper_note_tape(struct cost_keeper *keeper, const char *path, uint32_t tape_id);

/* With `measures`, it may take some seconds. Signals must be able to end this process meanwhile. */
void cost_keeper_close(struct cost_keeper *keeper, bool measures, bool announces);

#endif
