#include "collect/image.h"

#include "base/macros.h"
#include "collect/frames/frames.h"
#include "collect/placing/placer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What must be done to each record of a kind, worked out once. */
struct translation {
    uint16_t words; /* 0 unless a thread may append it, and all are of this size */
    uint8_t reference_count, time_count;
    uint8_t references[RECORD_MAX_FIELDS], times[RECORD_MAX_FIELDS];
};

static struct translation translations[RECORD_KINDS];

static bool is_collectors_own(unsigned kind)
{
    return kind == RECORD_on_thread || kind == RECORD_drained || kind == RECORD_process_end;
}

static void plan_translations(void)
{
    for (unsigned kind = 0; kind < RECORD_KINDS; kind++) {
        const struct record_layout *layout = record_layout(kind);
        struct translation plan = {0};
        for (unsigned i = 0; layout && i < layout->field_count; i++) {
            if (field_is_reference(layout->fields[i].type))
                plan.references[plan.reference_count++] = (uint8_t)layout->fields[i].offset;
            if (layout->fields[i].type == FIELD_TIME)
                plan.times[plan.time_count++] = (uint8_t)layout->fields[i].offset;
        }
        if (layout && !layout->defines && !is_collectors_own(kind) &&
            !record_field_of_type(kind, FIELD_BYTES))
            plan.words = layout->size / RECORD_ALIGNMENT;
        translations[kind] = plan;
    }
}

static bool shape_is_sound(struct channel_shape shape, int descriptor)
{
    struct stat status;
    int seals = fcntl(descriptor, F_GET_SEALS);
    return shape.chunk_count && shape.chunk_count <= CHANNEL_MAX_CHUNKS &&
           shape.ring_bytes >= RING_MIN_BYTES && shape.ring_bytes <= RING_DEFAULT_BYTES &&
           shape.ring_bytes % CHUNK_BYTES == 0 && seals >= 0 && seals & F_SEAL_SHRINK &&
           fstat(descriptor, &status) == 0 && (size_t)status.st_size >= channel_bytes(shape);
}

struct image *image_open(const struct request *request, int descriptor, pid_t pid,
                         struct tick_scale scale, struct splitter *splitter, struct error *error)
{
    static uint32_t serials;
    if (!serials)
        plan_translations();
    errno = EINVAL;
    void *memory = shape_is_sound(request->shape, descriptor)
                       ? mmap(NULL, channel_bytes(request->shape), PROT_READ | PROT_WRITE,
                              MAP_SHARED, descriptor, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED) {
        error_set(error, "its shared memory could not be mapped: %s", strerror(errno));
        return NULL;
    }
    struct image *image = NEW(struct image);
    image->pid = pid;
    image->pid_descriptor = (int)syscall(SYS_pidfd_open, pid, 0);
    image->rank = -1;
    image->splitter = splitter;
    image->channel = memory;
    image->shape = request->shape;
    image->scale = scale;
    image->resolver = frame_resolver_open(splitter_definitions(splitter), pid);
    image->serial = ++serials;
    image->ids.first_id = request->first_id;
    image->chunk_read = memory_zeroed(image->shape.chunk_count, sizeof *image->chunk_read);
    return image;
}

static inline void translate(struct image *image, struct record *record)
{
    const struct translation *plan = &translations[record->kind];
    for (unsigned i = 0; i < plan->reference_count; i++) {
        uint32_t *id = (uint32_t *)(void *)((char *)record + plan->references[i]);
        *id = process_ids_get(&image->ids, *id);
    }
    for (unsigned i = 0; i < plan->time_count; i++) {
        int64_t *time = (int64_t *)(void *)((char *)record + plan->times[i]);
        *time = tick_scale_time_ns(image->scale, *time);
    }
}

static uint32_t define_process(struct image *image, struct process_record *process)
{
    process->serial = image->serial;
    image->rank = (int32_t)LESSER(process->rank_plus_one, INT32_MAX) - 1;
    image->process = splitter_define(image->splitter, &process->header);
    image->default_thread = splitter_define(
        image->splitter, RECORD(thread, .process = image->process, .tid = process->pid));
    return image->process;
}

/* A process says what it is first, but may die before that, or have lost the record. */
static uint32_t default_thread(struct image *image)
{
    if (!image->process)
        define_process(image, &(struct process_record){RECORD_HEADER(process), .pid = image->pid});
    return image->default_thread;
}

static void take_definition(struct image *image, struct record *record)
{
    uint32_t own_id = RECORD_AS(definition, record)->id, id;
    if (!process_ids_allow(&image->ids, own_id)) {
        image->malformed++;
        return;
    }
    image->has_device |= record->kind == RECORD_device;
    const struct field_layout *owner = record_field_of_type(record->kind, FIELD_PROCESS);
    if (owner && default_thread(image))
        field_set(record, owner, image->process);
    if (record_layout(record->kind)->defines == FIELD_LOCAL)
        id = frame_resolver_define(image->resolver, record);
    else if (record->kind == RECORD_process)
        id = image->process ? image->process : define_process(image, (void *)record);
    else
        id = splitter_define(image->splitter, record);
    process_ids_set(&image->ids, own_id, id);
}

static void take_from_ring(struct image *image, struct record *record)
{
    translate(image, record);
    if (record_is_definition(record->kind)) {
        take_definition(image, record);
        return;
    }
    if (record->kind == RECORD_id_released) {
        process_ids_release(&image->ids, image->splitter, RECORD_AS(id_released, record));
        return;
    }
    uint32_t thread = default_thread(image);
    struct property_record *property = (void *)record;
    struct clock_pair_record *pair = (void *)record;
    if (record->kind == RECORD_property && !property->subject)
        property->subject = image->process;
    if (record->kind == RECORD_clock_pair)
        pair->error_ns =
            (uint32_t)LESSER(tick_scale_length_ns(image->scale, pair->error_ns) + 1, UINT32_MAX);
    splitter_append(image->splitter, thread, record);
}

static char *copy_out(struct image *image, size_t offset, size_t size)
{
    image->copy.count = 0;
    buffer_append(&image->copy, (const char *)image->channel + offset, size);
    return image->copy.items;
}

/* A stretch ends at the ring's end or before. */
static void read_ring_stretch(struct image *image, size_t start, size_t size)
{
    char *bytes = copy_out(image, channel_ring_offset(image->shape) + start, size);
    for (size_t at = 0; at < size;) {
        struct record *record = (void *)(bytes + at);
        if (!record->kind)
            return;
        if (!record_is_sound(record, size - at) || is_collectors_own(record->kind)) {
            image->malformed++;
            return;
        }
        at += record_size(record);
        take_from_ring(image, record);
    }
}

static void read_ring(struct image *image)
{
    uint64_t written = atomic_load_explicit(&image->channel->ring_written, memory_order_acquire);
    size_t capacity = image->shape.ring_bytes;
    if (written - image->ring_read > capacity || written % RECORD_ALIGNMENT) {
        image->malformed++;
        image->ring_read = written -= written % RECORD_ALIGNMENT;
    }
    while (image->ring_read != written) {
        size_t start = image->ring_read % capacity;
        size_t size = LESSER(written - image->ring_read, capacity - start);
        read_ring_stretch(image, start, size);
        image->ring_read += size;
    }
    atomic_store(&image->channel->ring_read, written);
}

static int by_thread_then_sequence(const void *a, const void *b)
{
    const struct pending_chunk *left = a, *right = b;
    return left->thread != right->thread ? COMPARE(left->thread, right->thread)
                                         : COMPARE(left->sequence, right->sequence);
}

/* A chunk taken after this began is left for next time, since its thread's last one may have been
 * seen before it was finished. */
static uint32_t note_lengths(struct image *image, enum lane_kind lane)
{
    struct channel *channel = image->channel;
    uint64_t first_unseen = atomic_load(&channel->next_sequence);
    uint32_t full = 0;
    image->pending[lane].count = 0;
    for (uint32_t first = 0; first < image->shape.chunk_count; first += 64) {
        for (uint64_t taken = atomic_load(&channel->taken[first / 64]); taken; taken &= taken - 1) {
            uint32_t position = first + (uint32_t)__builtin_ctzll(taken);
            if (position >= image->shape.chunk_count)
                break;
            struct chunk_header *chunk = &channel->chunks[position];
            uint32_t length = atomic_load_explicit(&chunk->length, memory_order_acquire);
            full += (length & CHUNK_SEALED) != 0;
            if (length && length != image->chunk_read[position] &&
                (chunk->lane == LANE_DEVICE) == (lane == LANE_DEVICE) &&
                chunk->sequence < first_unseen)
                VECTOR_PUSH(&image->pending[lane], (struct pending_chunk){chunk->sequence, position,
                                                                          length, chunk->thread});
        }
    }
    VECTOR_SORT(&image->pending[lane], by_thread_then_sequence);
    return full;
}

static void read_records(struct image *image, uint32_t thread, char *bytes, size_t size)
{
    for (char *at = bytes, *end = bytes + size; at < end;) {
        struct record *record = (void *)at;
        bool usual = record->kind < RECORD_KINDS && record->words &&
                     record->words == translations[record->kind].words &&
                     record_size(record) <= (size_t)(end - at);
        if (UNLIKELY(!usual) &&
            (!record_is_sound(record, (size_t)(end - at)) || record_is_definition(record->kind) ||
             is_collectors_own(record->kind))) {
            image->malformed++;
            return;
        }
        at += record_size(record);
        translate(image, record);
        if (LIKELY(!placer_wants(record->kind)) ||
            !placer_take(&image->placer, image->splitter, default_thread(image), record))
            splitter_append(image->splitter, thread, record);
    }
}

static void read_chunk(struct image *image, const struct pending_chunk *chunk)
{
    uint32_t from = image->chunk_read[chunk->position], to = chunk->length & ~CHUNK_SEALED;
    uint32_t thread = process_ids_get(&image->ids, chunk->thread);
    bool sound = from <= to && to <= CHUNK_BYTES && (from | to) % RECORD_ALIGNMENT == 0;
    size_t offset = channel_chunk_offset(image->shape, chunk->position);
    char *bytes = sound ? copy_out(image, offset + from, to - from) : NULL;
    image->chunk_read[chunk->position] = chunk->length & CHUNK_SEALED ? 0 : to;
    if (chunk->length & CHUNK_SEALED) {
        /* This takes the lines from the writer's cache. Left shared, they stall its next stores on
         * AMD's processors, whatever it prefetches. */
        memset((char *)image->channel + offset, 0, sound ? to : 0);
        atomic_store_explicit(&image->channel->chunks[chunk->position].length, 0,
                              memory_order_relaxed);
        atomic_fetch_and(&image->channel->taken[chunk->position / 64],
                         ~(UINT64_C(1) << chunk->position % 64));
    }
    if (!sound)
        image->malformed++;
    else if (to > from)
        read_records(image, thread ? thread : default_thread(image), bytes, to - from);
}

static void tally(struct image *image, const char *what, bool lost, uint64_t count)
{
    uint32_t name = definitions_text(splitter_definitions(image->splitter), what);
    splitter_append(image->splitter, default_thread(image),
                    RECORD(tally, .name = name, .lost = lost, .count = count));
}

/* How much a count in the channel has grown since it was last seen. */
static uint64_t growth(const _Atomic uint64_t *count, uint64_t *seen)
{
    uint64_t now = atomic_load_explicit(count, memory_order_relaxed);
    uint64_t grown = now > *seen ? now - *seen : 0;
    *seen += grown;
    return grown;
}

static void read_counts(struct image *image)
{
    static const char *const conditions[COUNTER_COUNT] = {
        [COUNTER_STRAY_ENDS] = "scope ends without a beginning",
        [COUNTER_NULL_NAMES] = "NULL names",
        [COUNTER_CUT_NAMES] = "names cut at 64 KiB",
        [COUNTER_EVICTIONS] = "names evicted from a process's table",
        [COUNTER_TOO_DEEP] = "scopes nested too deep",
        [COUNTER_HIDDEN_FROM_TOOLS] = "records that tools could not be given",
    };
    uint64_t grown;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if ((grown = growth(&image->channel->counters[i], &image->counters[i])))
            tally(image, conditions[i], i == COUNTER_TOO_DEEP, grown);
    for (unsigned kind = 0; kind < RECORD_KINDS; kind++) {
        if (!(grown = growth(&image->channel->dropped[kind], &image->dropped[kind])))
            continue;
        const struct record_layout *layout = record_layout(kind);
        char *what = text_format("%s records dropped", layout ? layout->name : "unknown");
        tally(image, what, true, grown);
        free(what);
        if (!image->warned_of_drops)
            splitter_note(image->splitter, NOTE_WARNING,
                          "Records came faster than they were collected. A larger --buffer helps.");
        image->warned_of_drops = true;
    }
    if (image->malformed)
        tally(image, "stretches of shared memory that were overwritten", true, image->malformed);
    image->malformed = 0;
    if (image->ids.forgotten)
        tally(image, "names and threads that had been forgotten", true, image->ids.forgotten);
    image->ids.forgotten = 0;
}

double image_drain(struct image *image, int64_t now_ns)
{
    note_lengths(image, LANE_DEVICE);
    uint32_t full = note_lengths(image, LANE_HOST);
    read_ring(image);
    for (enum lane_kind lane = LANE_HOST; lane < LANE_COUNT; lane++)
        VECTOR_EACH (chunk, &image->pending[lane])
            read_chunk(image, chunk);
    read_counts(image);
    if (image->placer)
        placer_advance(image->placer, now_ns);
    image->ids.drains++;
    return (double)full / image->shape.chunk_count;
}

void image_mark(struct image *image, int64_t now_ns)
{
    process_ids_mark(&image->ids, image->splitter, now_ns);
    definitions_mark(splitter_definitions(image->splitter), image->default_thread);
}

void image_set_state(struct image *image, enum channel_state state, int64_t now_ns)
{
    if (atomic_exchange(&image->channel->state, state) == state)
        return;
    syscall(SYS_futex, &image->channel->state, FUTEX_WAKE, INT_MAX);
    /* While idle it does not see scopes end. */
    if (state == CHANNEL_IDLE)
        splitter_end_scopes(image->splitter, image->process, now_ns);
}

void image_tell_stalled(struct image *image)
{
    atomic_store(&image->channel->stalled, 1);
}

bool image_is_alive(const struct image *image)
{
    if (image->pid_descriptor >= 0)
        return poll(&(struct pollfd){image->pid_descriptor, POLLIN, 0}, 1, 0) <= 0;
    return !image->pid || kill(image->pid, 0) == 0 || errno != ESRCH;
}

void image_close(struct image *image, bool outlived, int64_t now_ns)
{
    image_set_state(image, CHANNEL_CLOSED, now_ns);
    image_drain(image, now_ns);
    if (image->placer)
        placer_close(image->placer, now_ns);
    splitter_append(image->splitter, default_thread(image),
                    RECORD(process_end, .outlived = outlived, .time = now_ns));
    frame_resolver_close(image->resolver);
    munmap(image->channel, channel_bytes(image->shape));
    if (image->pid_descriptor >= 0)
        close(image->pid_descriptor);
    for (enum lane_kind lane = LANE_HOST; lane < LANE_COUNT; lane++)
        VECTOR_FREE(&image->pending[lane]);
    process_ids_free(&image->ids);
    VECTOR_FREE(&image->copy);
    free(image->chunk_read);
    free(image);
}
