/* Winds one stream of records, in causal order, onto any number of tapes at once. Each tape keeps
 * its own windows of the stream and gets its own segments. An operation goes wherever its launch
 * went. */
#ifndef GPUTAPE_TIMELINE_REEL_H
#define GPUTAPE_TIMELINE_REEL_H

#include "format/tape_writer.h"

enum { REEL_MAX_TAPES = 32 };

struct reel;
struct reel_tape;

struct reel *reel_open(int64_t origin_unix_ns);
void reel_close(struct reel *reel); /* after its tapes */

struct definitions *reel_definitions(struct reel *reel);
/* The definition is loose: whoever keeps its id marks it before each reel_sweep(). */
uint32_t reel_define(struct reel *reel, const struct record *definition);
void reel_append(struct reel *reel, uint32_t thread, const struct record *record);
void reel_note(struct reel *reel, enum note_level level, const char *text);
void reel_visit_warnings(const struct reel *reel, void (*visit)(const char *text));

/* Ends the scopes, though not the ranges, that a process has open. */
void reel_end_scopes(struct reel *reel, uint32_t process, int64_t time_ns);

/* Later segments no longer restate this thread's name. */
void reel_forget_thread_name(struct reel *reel, uint32_t thread);

/* Frees the loose definitions that are not marked, open, or in a tape's current segment. */
void reel_sweep(struct reel *reel);

struct call_instance;
struct joiner;
struct scope;

/* Sees what a tape keeps. Its hooks must not append to the reel. */
struct reel_observer {
    /* `call` is as joiner_take() gave it. */
    void (*record)(struct reel_observer *observer, uint32_t thread, const struct record *record,
                   const struct call_instance *call);
    void (*scope_ended)(struct reel_observer *observer, const struct scope *scope);
    /* This one may append to the tape. */
    void (*segment_begun)(struct reel_observer *observer, int64_t time_ns);
    /* Ids that are no longer defined will get other meanings. */
    void (*swept)(struct reel_observer *observer);
};

const struct joiner *reel_joiner(const struct reel *reel);

struct reel_tape_options {
    int64_t start_ns;  /* the stream's time at the tape's origin */
    const char *range; /* keep only calls inside a scope of this name, or NULL */
    uint32_t process;  /* keep only this one's records, or with 0 all */
    bool paused;
    /* If either is not 0, segments are this long or large instead of as suits reading. */
    int64_t segment_ns, segment_bytes;
    struct reel_observer *observer; /* may be NULL */
};

bool reel_has_room(const struct reel *reel);

/* There must be room. The sink stays the caller's. */
struct reel_tape *reel_add_tape(struct reel *reel, struct tape_sink *sink,
                                const struct reel_tape_options *options);

/* A record for this tape alone. Each later segment restates a lasting one. */
void reel_tape_append(struct reel_tape *tape, const struct record *record, bool lasting);
void reel_tape_set_paused(struct reel_tape *tape, bool paused, int64_t time_ns);

/* Keeps no further launches, without calling that a pause: the tape is about to close. */
void reel_tape_wind_down(struct reel_tape *tape);

void reel_tape_stop_observing(struct reel_tape *tape);

/* Hands what has been appended to the sink. */
void reel_tape_flush(struct reel_tape *tape);

/* Flushes, and gives the block that would close the tape here. The tape itself goes on. */
void reel_tape_make_end(struct reel_tape *tape, struct buffer *block);

bool reel_tape_keeps(const struct reel_tape *tape, const struct call_instance *call);

/* The launches that it keeps whose work has not reported, among those begun by this time. */
uint64_t reel_tape_unfinished(const struct reel_tape *tape, int64_t time_ns);

void reel_tape_close(struct reel_tape *tape);

#endif
