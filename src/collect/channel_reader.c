#include "collect/channel_reader.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/macros.h"
#include "format/events.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#define KEEP_UP_EVERY_NS (20 * MILLISECOND_NS)
#define MOST_HELD_BYTES ((size_t)1 << 30)

struct noted_chunk {
    uint64_t sequence;
    uint32_t position, length, thread;
};

struct noted_chunks {
    struct noted_chunk *items;
    size_t count, capacity, taken;
};

struct held_piece {
    struct link link;
    struct channel_piece piece;
    _Alignas(RECORD_ALIGNMENT) char bytes[];
};

struct channel_reader {
    struct link link;
    struct channel *channel;
    struct channel_shape shape;
    uint64_t ring_read;
    uint32_t *chunk_read;
    /* What is left of the latest look: */
    bool foresees;
    uint64_t ring_written;
    struct noted_chunks foreseen, hosts, devices;

    struct list held; /* these come before it */
    struct held_piece *last_held;
    struct buffer copy;
};

static struct list readers;
static size_t held_bytes;

struct channel_reader *channel_reader_open(struct channel *channel, struct channel_shape shape)
{
    struct channel_reader *reader = NEW(struct channel_reader);
    reader->channel = channel;
    reader->shape = shape;
    reader->chunk_read = memory_zeroed(shape.chunk_count, sizeof *reader->chunk_read);
    list_append(&readers, &reader->link);
    return reader;
}

void channel_reader_close(struct channel_reader *reader)
{
    for (struct channel_piece piece; reader->held.count;)
        channel_reader_take(reader, &piece);
    list_remove(&readers, &reader->link);
    VECTOR_FREE(&reader->foreseen);
    VECTOR_FREE(&reader->hosts);
    VECTOR_FREE(&reader->devices);
    VECTOR_FREE(&reader->copy);
    free(reader->last_held);
    free(reader->chunk_read);
    free(reader);
}

/* ---- Looking ---- */

static int by_thread_then_sequence(const void *a, const void *b)
{
    const struct noted_chunk *left = a, *right = b;
    return left->thread != right->thread ? COMPARE(left->thread, right->thread)
                                         : COMPARE(left->sequence, right->sequence);
}

/* A chunk taken after this began is left for next time, since its thread's last one may have been
 * seen before it was finished. Returns how many are full. */
static uint32_t note_lengths(struct channel_reader *reader, enum lane_kind lane,
                             struct noted_chunks *noted)
{
    struct channel *channel = reader->channel;
    uint64_t first_unseen = atomic_load(&channel->next_sequence);
    uint32_t full = 0;
    noted->count = noted->taken = 0;
    for (uint32_t first = 0; first < reader->shape.chunk_count; first += 64) {
        for (uint64_t taken = atomic_load(&channel->taken[first / 64]); taken; taken &= taken - 1) {
            uint32_t position = first + (uint32_t)__builtin_ctzll(taken);
            if (position >= reader->shape.chunk_count)
                break;
            struct chunk_header *chunk = &channel->chunks[position];
            uint32_t length = atomic_load_explicit(&chunk->length, memory_order_acquire);
            full += (length & CHUNK_SEALED) != 0;
            if (length && length != reader->chunk_read[position] &&
                (chunk->lane == LANE_DEVICE) == (lane == LANE_DEVICE) &&
                chunk->sequence < first_unseen)
                VECTOR_PUSH(noted,
                            (struct noted_chunk){chunk->sequence, position, length, chunk->thread});
        }
    }
    VECTOR_SORT(noted, by_thread_then_sequence);
    return full;
}

double channel_reader_look(struct channel_reader *reader, bool foresees)
{
    note_lengths(reader, LANE_DEVICE, &reader->devices);
    uint32_t full = note_lengths(reader, LANE_HOST, &reader->hosts);
    if ((reader->foresees = foresees))
        note_lengths(reader, LANE_HOST, &reader->foreseen);
    reader->ring_written =
        atomic_load_explicit(&reader->channel->ring_written, memory_order_acquire);
    return (double)full / reader->shape.chunk_count;
}

/* ---- Copying ---- */

static char *channel_at(const struct channel_reader *reader, size_t offset)
{
    return (char *)reader->channel + offset;
}

/* A writer gives up if no room comes for a while, so the ring is read a few records at a time. */
static size_t size_of_some_records(const char *records, size_t size)
{
    size_t at = 0;
    while (at < LESSER(size, CHUNK_BYTES)) {
        struct record header;
        memcpy(&header, records + at, sizeof header);
        at = header.kind && header.words ? at + record_size(&header) : size;
    }
    return LESSER(at, size);
}

static struct channel_piece copy_from_ring(struct channel_reader *reader, struct buffer *copy)
{
    size_t capacity = reader->shape.ring_bytes, start = reader->ring_read % capacity;
    uint64_t left = reader->ring_written - reader->ring_read;
    struct channel_piece piece = {PIECE_MALFORMED};
    if (left > capacity || left % RECORD_ALIGNMENT) {
        reader->ring_read = reader->ring_written -= reader->ring_written % RECORD_ALIGNMENT;
    } else {
        const char *records = channel_at(reader, channel_ring_offset(reader->shape) + start);
        buffer_append(copy, records, size_of_some_records(records, LESSER(left, capacity - start)));
        reader->ring_read += copy->count;
        piece.kind = PIECE_OF_RING;
    }
    atomic_store(&reader->channel->ring_read, reader->ring_read);
    return piece;
}

static void release_chunk(struct channel_reader *reader, uint32_t position, size_t used)
{
    /* This takes the lines from the writer's cache. Left shared, they stall its next stores on
     * AMD's processors, whatever it prefetches. */
    memset(channel_at(reader, channel_chunk_offset(reader->shape, position)), 0, used);
    reader->chunk_read[position] = 0;
    atomic_store_explicit(&reader->channel->chunks[position].length, 0, memory_order_relaxed);
    atomic_fetch_and(&reader->channel->taken[position / 64], ~(UINT64_C(1) << position % 64));
}

static struct channel_piece copy_chunk(struct channel_reader *reader, struct noted_chunks *noted,
                                       struct buffer *copy)
{
    const struct noted_chunk *chunk = &noted->items[noted->taken++];
    uint32_t from = reader->chunk_read[chunk->position], to = chunk->length & ~CHUNK_SEALED;
    bool is_sound = from <= to && to <= CHUNK_BYTES && (from | to) % RECORD_ALIGNMENT == 0;
    size_t offset = channel_chunk_offset(reader->shape, chunk->position);
    if (is_sound && from < to)
        buffer_append(copy, channel_at(reader, offset + from), to - from);
    if (noted == &reader->foreseen)
        return (struct channel_piece){PIECE_FORESEEN, chunk->thread};
    reader->chunk_read[chunk->position] = to;
    if (chunk->length & CHUNK_SEALED)
        release_chunk(reader, chunk->position, is_sound ? to : 0);
    return (struct channel_piece){is_sound ? PIECE_OF_CHUNK : PIECE_MALFORMED, chunk->thread};
}

static bool copy_piece(struct channel_reader *reader, struct buffer *copy,
                       struct channel_piece *piece)
{
    struct noted_chunks *noted = &reader->foreseen;
    if (noted->taken == noted->count)
        noted = reader->hosts.taken < reader->hosts.count ? &reader->hosts : &reader->devices;
    copy->count = 0;
    if (reader->ring_read != reader->ring_written)
        *piece = copy_from_ring(reader, copy);
    else if (noted->taken < noted->count)
        *piece = copy_chunk(reader, noted, copy);
    else
        return false;
    piece->bytes = copy->items;
    piece->size = copy->count;
    return true;
}

bool channel_reader_take(struct channel_reader *reader, struct channel_piece *piece)
{
    free(reader->last_held);
    reader->last_held = list_item(reader->held.first, offsetof(struct held_piece, link));
    if (!reader->last_held)
        return copy_piece(reader, &reader->copy, piece);
    list_remove(&reader->held, &reader->last_held->link);
    *piece = reader->last_held->piece;
    held_bytes -= piece->size;
    return true;
}

/* ---- Keeping up ---- */

static void hold_rest_of_look(struct channel_reader *reader)
{
    struct buffer copy = {0};
    for (struct channel_piece piece; copy_piece(reader, &copy, &piece);) {
        struct held_piece *held = memory_zeroed(1, sizeof *held + piece.size);
        held->piece = (struct channel_piece){piece.kind, piece.thread, held->bytes, piece.size};
        if (piece.size)
            memcpy(held->bytes, piece.bytes, piece.size);
        list_append(&reader->held, &held->link);
        held_bytes += piece.size;
    }
    VECTOR_FREE(&copy);
}

static void keep_up_when_due(void)
{
    static int64_t due_ns;
    if (clock_monotonic_ns() < due_ns || held_bytes > MOST_HELD_BYTES)
        return;
    LIST_EACH (struct channel_reader, reader, &readers) {
        hold_rest_of_look(reader);
        channel_reader_look(reader, reader->foresees);
        hold_rest_of_look(reader);
    }
    due_ns = clock_monotonic_ns() + KEEP_UP_EVERY_NS;
}

struct slow_work {
    void (*run)(void *context);
    void *context;
};

static void *do_work(void *argument)
{
    const struct slow_work *work = argument;
    work->run(work->context);
    return NULL;
}

void channel_readers_keep_up_during(void (*work)(void *context), void *context)
{
    struct slow_work slow = {work, context};
    pthread_t thread;
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool has_started = pthread_create(&thread, NULL, do_work, &slow) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!has_started) {
        work(context);
        return;
    }
    struct timespec limit;
    do {
        keep_up_when_due();
        limit = clock_timespec(clock_read_ns(CLOCK_REALTIME) + KEEP_UP_EVERY_NS);
    } while (pthread_timedjoin_np(thread, NULL, &limit) != 0);
}
