#include "collect/flight/segment_ring.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/vector.h"
#include "collect/flight/earlier_runs.h"
#include "collect/tape_path.h"
#include "format/segment_files.h"

#include <stdio.h>
#include <string.h>

struct segment {
    int64_t start_ns, bytes;
};

struct segment_ring {
    char *path;
    struct stretch keep;
    uint64_t oldest_number;
    VECTOR(struct segment) segments;
    int64_t bytes;
    struct earlier_runs earlier;
};

/* By size, room is left for the segment that is about to be written. */
static void push_out_earlier_runs(struct segment_ring *ring)
{
    int64_t last_bytes = ring->segments.items[ring->segments.count - 1].bytes;
    int64_t room = GREATER(last_bytes, ring->keep.bytes / SEGMENTS_A_STRETCH);
    if (ring->keep.duration_ns)
        earlier_runs_drop_before(&ring->earlier,
                                 clock_read_ns(CLOCK_REALTIME) - ring->keep.duration_ns);
    else
        earlier_runs_shrink_to(&ring->earlier, ring->keep.bytes - ring->bytes - room);
}

struct segment_ring *segment_ring_open(const char *first_path, struct stretch keep)
{
    struct segment_ring *ring = NEW(struct segment_ring);
    *ring = (struct segment_ring){text_copy(first_path), keep, segment_file_number(first_path)};
    VECTOR_PUSH(&ring->segments, (struct segment){0});
    ring->earlier = earlier_runs_find(first_path);
    push_out_earlier_runs(ring);
    return ring;
}

void segment_ring_close(struct segment_ring *ring)
{
    if (!ring)
        return;
    earlier_runs_free(&ring->earlier);
    VECTOR_FREE(&ring->segments);
    free(ring->path);
    free(ring);
}

static bool needs_oldest(const struct segment_ring *ring, int64_t now_ns)
{
    if (ring->segments.count < 2)
        return true;
    if (ring->keep.duration_ns)
        return ring->segments.items[1].start_ns > now_ns - ring->keep.duration_ns;
    return ring->bytes + ring->segments.items[ring->segments.count - 1].bytes <= ring->keep.bytes;
}

int segment_ring_turn(struct segment_ring *ring, const struct block_header *header)
{
    push_out_earlier_runs(ring);
    while (!needs_oldest(ring, header->time_ns)) {
        char *path = segment_file_path(ring->path, ring->oldest_number++);
        unlink(path);
        free(path);
        ring->bytes -= ring->segments.items[0].bytes;
        memmove(ring->segments.items, ring->segments.items + 1,
                --ring->segments.count * sizeof *ring->segments.items);
    }
    char *path = segment_file_path(ring->path, ring->oldest_number + ring->segments.count);
    int descriptor = tape_path_create_new(path), failure = errno;
    free(path);
    if (descriptor >= 0)
        VECTOR_PUSH(&ring->segments, (struct segment){header->time_ns, 0});
    errno = failure;
    return descriptor;
}

void segment_ring_grow(struct segment_ring *ring, size_t bytes)
{
    ring->segments.items[ring->segments.count - 1].bytes += (int64_t)bytes;
    ring->bytes += (int64_t)bytes;
}

static bool append_file(int target, const char *path)
{
    char bytes[64 << 10];
    int source = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = -1;
    while (source >= 0 && (size = read(source, bytes, sizeof bytes)) > 0 &&
           file_write_all(target, bytes, (size_t)size))
        continue;
    int failure = errno;
    if (source >= 0)
        close(source);
    errno = failure;
    return size == 0;
}

/* Under another name until it is whole, so that no reader meets half of it. */
int segment_ring_save(const struct segment_ring *ring, const char *path, const void *end,
                      size_t size)
{
    char *partial = text_format("%s.part", path);
    int target = tape_path_create_new(partial);
    bool saved = target >= 0;
    for (size_t i = 0; saved && i < ring->segments.count; i++) {
        char *segment = segment_file_path(ring->path, ring->oldest_number + i);
        saved = append_file(target, segment);
        free(segment);
    }
    int failure = saved && file_write_all(target, end, size) ? 0 : errno;
    if (target >= 0 && close(target) != 0 && !failure)
        failure = errno;
    if (!failure && rename(partial, path) != 0)
        failure = errno;
    if (failure && target >= 0)
        unlink(partial);
    free(partial);
    return failure;
}
