/* Makes one segment's levels from its records, for a tape's writer and for a reader's scan alike.
 * A span belongs, whole, to the segment in which it ends or is reported. */
#ifndef GPUTAPE_LEVELS_LEVEL_MAKER_H
#define GPUTAPE_LEVELS_LEVEL_MAKER_H

#include "format/definitions.h"
#include "format/levels.h"
#include "format/tape_writer.h"
#include "tracker/calls.h"

enum { LEVELS_SCOPE_DEPTHS = 4 };

/* Zero it, and set the first part. */
struct level_maker {
    const struct tracker *tracker;
    const struct definitions *definitions;
    struct levels levels;
    int64_t origin_ns;       /* the stream's time at the tape's time 0 */
    int64_t scopes_since_ns; /* a scope that began earlier begins then */
    uint32_t head;           /* not 0 if the tape has only the processes with this head */
    const struct map *heads; /* by process */

    struct dictionary tracks_by_ids;
    struct recent_track {
        uint32_t id;
        struct level_track *track;
    } recent[2 + LEVELS_SCOPE_DEPTHS][16];
};

void level_maker_take_operation(struct level_maker *maker, const struct operation_record *record,
                                const struct open_call *launch);
void level_maker_take_call(struct level_maker *maker, const struct open_call *call);
void level_maker_take_moment(struct level_maker *maker, uint32_t thread,
                             const struct record *record);

/* A record that the tracker has just taken, and the call that it returned. */
static inline void level_maker_take(struct level_maker *maker, uint32_t thread,
                                    const struct record *record, const struct open_call *call)
{
    if (record->kind == RECORD_operation)
        level_maker_take_operation(maker, RECORD_AS(operation, record), call);
    else if (record->kind == RECORD_call_end && call && call->depth == 1)
        level_maker_take_call(maker, call);
    else if (record->kind >= RECORD_mark)
        level_maker_take_moment(maker, thread, record);
}

void level_maker_end_scope(struct level_maker *maker, uint32_t thread, const struct scope *scope,
                           int64_t end_ns);
/* For a tape that pauses or ends. */
void level_maker_end_open_scopes(struct level_maker *maker, int64_t end_ns);

/* Appends the coded levels, unless `coded` is NULL, and frees them. It can then be used again. */
void level_maker_finish(struct level_maker *maker, struct buffer *coded);

/* The levels with which a writer's maker starts. */
struct levels level_maker_first_levels(void);
/* Ends the writer's segment, with levels as fine as its size pays for. */
void level_maker_end_segment(struct level_maker *maker, struct tape_writer *writer);

#endif
