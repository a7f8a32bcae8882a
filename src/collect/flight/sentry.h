/* Watches one recording for what `--keep` and `--stall` are to catch, and saves the evidence. */
#ifndef GPUTAPE_COLLECT_FLIGHT_SENTRY_H
#define GPUTAPE_COLLECT_FLIGHT_SENTRY_H

#include "base/list.h"
#include "collect/record_options.h"
#include "collect/tape_file.h"
#include "writing/splitter.h"

struct sentry;

/* `first_segment` is NULL without --keep. It tells standard error what it finds. */
struct sentry *sentry_open(struct splitter *splitter, const struct record_options *options,
                           const char *first_segment, struct tape_file *file);
struct tape_observer *sentry_observer(struct sentry *sentry);
void sentry_watch(struct sentry *sentry, struct split_tape *tape, int64_t start_ns);

void sentry_tick(struct sentry *sentry, const struct list *images, int64_t now_ns);

/* A save that someone asked for. It is not held to the rate, but to the count. */
bool sentry_save(struct sentry *sentry, const char *reason, struct error *error);

/* Saves what is due, writes the last totals, and frees it. The tape is still open. */
void sentry_close(struct sentry *sentry, int64_t now_ns);

#endif
