/* The shared memory through which one process image gives its records to the collector.
 *
 *     header | chunk headers | ring | chunks
 *
 * A thread owns a chunk, appends whole records to it, and after each one publishes the chunk's
 * length. So whatever was appended can be read after any kind of death. The ring holds definitions
 * and health, under a lock: that keeps them in order, and a flood of records cannot crowd them out.
 *
 * The collector notes how far the device lanes reach, then the host lanes, then the ring, and reads
 * them in the opposite order. Thus a definition precedes its use, and a launch its operations.
 * It trusts nothing here: it copies, then checks. */
#ifndef GPUTAPE_FORMAT_CHANNEL_H
#define GPUTAPE_FORMAT_CHANNEL_H

#include "base/macros.h"
#include "format/events.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    CHUNK_BYTES = 8 << 10,
    CHANNEL_MIN_CHUNKS = 4,
    CHANNEL_DEFAULT_CHUNKS = 2048,
    CHANNEL_MAX_CHUNKS = 1 << 17,
    RING_MIN_BYTES = 256 << 10, /* two of the longest names, and more */
    RING_DEFAULT_BYTES = 4 << 20,
};

#define CHUNK_SEALED (UINT32_C(1) << 31)

/* Most ids last as long as their process. Those of threads and of names that the program makes up
 * have this bit and are released, so that neither side need keep them for ever. */
#define ID_PASSING (UINT32_C(1) << 31)

enum lane_kind { LANE_HOST, LANE_DEVICE, LANE_COUNT };

/* The other fields are valid once `length` is not 0. The collector clears it to free the chunk. */
struct chunk_header {
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t length; /* with CHUNK_SEALED when it is left */
    uint32_t thread;
    uint32_t lane;
    uint64_t sequence;
};

/* What the collector wants. */
enum channel_state {
    CHANNEL_RECORDING,
    CHANNEL_PAUSED, /* scopes and graphs, but no launches */
    CHANNEL_IDLE,   /* no tape is open, but one may be later */
    CHANNEL_CLOSED,
};

/* Conditions that are counted in place, since they may come too often for a record each. */
enum channel_counter {
    COUNTER_STRAY_ENDS,
    COUNTER_NULL_NAMES,
    COUNTER_CUT_NAMES,
    COUNTER_EVICTIONS,
    COUNTER_TOO_DEEP,
    COUNTER_HIDDEN_FROM_TOOLS,
    COUNTER_COUNT
};

struct channel_shape {
    uint32_t chunk_count;
    uint32_t ring_bytes; /* a power of two */
};

struct channel {
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t state; /* a futex */
    _Atomic uint32_t stalled; /* set by the collector, and cleared by the process */
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t ring_read;
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t ring_written; /* a record of kind 0 skips the rest */
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t next_sequence;
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t counters[COUNTER_COUNT];
    _Atomic uint64_t dropped[RECORD_KINDS];
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t taken[CHANNEL_MAX_CHUNKS / 64]; /* a bit a chunk */
    struct chunk_header chunks[];
};

static inline size_t channel_ring_offset(struct channel_shape shape)
{
    return sizeof(struct channel) + shape.chunk_count * sizeof(struct chunk_header);
}

static inline size_t channel_chunk_offset(struct channel_shape shape, uint32_t chunk)
{
    return channel_ring_offset(shape) + shape.ring_bytes + (size_t)chunk * CHUNK_BYTES;
}

static inline size_t channel_bytes(struct channel_shape shape)
{
    return channel_chunk_offset(shape, shape.chunk_count);
}

/* Equal for two builds only if they agree on this file and on the event table. */
uint64_t channel_layout_version(void);

#endif
