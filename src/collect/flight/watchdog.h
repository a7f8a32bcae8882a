/* Watches one recording for what `--keep` and `--stall` are to catch, and saves the evidence. */
#ifndef GPUTAPE_COLLECT_FLIGHT_WATCHDOG_H
#define GPUTAPE_COLLECT_FLIGHT_WATCHDOG_H

#include "base/list.h"
#include "collect/record_options.h"
#include "collect/tape_file.h"
#include "writing/splitter.h"

struct watchdog;

/* `first_segment` is NULL without --keep. It tells standard error what it finds. */
struct watchdog *watchdog_open(struct splitter *splitter, const struct record_options *options,
                               const char *first_segment, struct tape_file *file);
struct tape_observer *watchdog_observer(struct watchdog *watchdog);
void watchdog_watch(struct watchdog *watchdog, struct split_tape *tape, int64_t start_ns);

void watchdog_tick(struct watchdog *watchdog, const struct list *processes, int64_t now_ns);

/* A save that someone asked for. It is not held to the rate, but to the count. */
bool watchdog_save(struct watchdog *watchdog, const char *reason, struct error *error);

/* Saves what is due, writes the last totals, and frees it. The tape is still open. */
void watchdog_close(struct watchdog *watchdog, int64_t now_ns);

#endif
