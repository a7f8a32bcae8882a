#include "format/levels.h"

#include <math.h>
#include <string.h>

struct level_track *levels_add_track(struct levels *levels)
{
    VECTOR_PUSH(&levels->tracks, NEW(struct level_track));
    return levels->tracks.items[levels->tracks.count - 1];
}

static struct level_bin *find_or_add_bin(struct levels *levels, struct level_track *track,
                                         int64_t number)
{
    size_t position = (uintptr_t)map_get(&track->positions, (uint64_t)number);
    if (!position) {
        VECTOR_PUSH(&track->bins, (struct level_bin){.number = number});
        position = track->bins.count;
        map_put(&track->positions, (uint64_t)number, (void *)position);
        levels->entry_count++;
    }
    return track->last_bin = &track->bins.items[position - 1];
}

static inline void merge_bin(struct levels *levels, struct level_track *track,
                             struct level_bin part)
{
    struct level_bin *bin = track->last_bin;
    if (UNLIKELY(!bin || bin->number != part.number))
        bin = find_or_add_bin(levels, track, part.number);
    if (part.count && (!bin->count || part.greatest > bin->greatest)) {
        bin->greatest = part.greatest;
        bin->name = part.name;
    }
    bin->count += part.count;
    bin->busy_ns += part.busy_ns;
}

static inline void place_span(struct levels *levels, struct level_track *track,
                              struct level_span span)
{
    int64_t length_ns = span.end_ns - span.start_ns, width_ns = INT64_C(1) << levels->shift;
    if (UNLIKELY(length_ns >= width_ns)) {
        VECTOR_PUSH(&track->spans, span);
        levels->entry_count++;
        return;
    }
    int64_t number = span.start_ns >> levels->shift;
    int64_t first_ns = LESSER(length_ns, width_ns - (span.start_ns & (width_ns - 1)));
    merge_bin(levels, track,
              (struct level_bin){number, (uint64_t)first_ns, 1, (double)length_ns, span.name});
    if (UNLIKELY(first_ns < length_ns))
        merge_bin(levels, track, (struct level_bin){number + 1, (uint64_t)(length_ns - first_ns)});
}

static void free_entries(struct level_track *track)
{
    VECTOR_FREE(&track->bins);
    VECTOR_FREE(&track->spans);
    map_free(&track->positions);
}

static void move_up(struct levels *levels)
{
    levels->shift++;
    levels->entry_count = 0;
    VECTOR_EACH (item, &levels->tracks) {
        struct level_track *track = *item, finer = *track;
        *track = (struct level_track){0};
        memcpy(track->facts, finer.facts, sizeof finer.facts);
        VECTOR_EACH (bin, &finer.bins) {
            bin->number >>= 1;
            merge_bin(levels, track, *bin);
        }
        VECTOR_EACH (span, &finer.spans)
            place_span(levels, track, *span);
        free_entries(&finer);
    }
}

void levels_move_up_to(struct levels *levels, unsigned shift)
{
    while (levels->shift < shift)
        move_up(levels);
}

void levels_fit(struct levels *levels)
{
    while (UNLIKELY(levels->entry_count > levels->most_entries + 2 * levels->tracks.count) &&
           levels->shift < LEVELS_MOST_SHIFT)
        move_up(levels);
}

static int64_t within_limit(int64_t time_ns)
{
    return LESSER(GREATER(time_ns, -LEVELS_LIMIT_NS), LEVELS_LIMIT_NS);
}

void levels_add_any_span(struct levels *levels, struct level_track *track, struct level_span span)
{
    span.start_ns = within_limit(span.start_ns);
    span.end_ns = GREATER(within_limit(span.end_ns), span.start_ns);
    place_span(levels, track, span);
    levels_fit(levels);
}

void levels_add_sample(struct levels *levels, struct level_track *track, int64_t time_ns,
                       double value)
{
    struct level_bin bin = {within_limit(time_ns), .count = 1, .greatest = value};
    if (!isnan(value))
        levels_add_bin(levels, track, bin, 0);
}

void levels_add_bin(struct levels *levels, struct level_track *track, struct level_bin bin,
                    unsigned shift)
{
    int64_t limit = LEVELS_LIMIT_NS >> shift;
    bin.number = LESSER(GREATER(bin.number, -GREATER(limit, 1)), limit) >> (levels->shift - shift);
    merge_bin(levels, track, bin);
    levels_fit(levels);
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(((const struct level_bin *)a)->number, ((const struct level_bin *)b)->number);
}

static int by_start_then_end(const void *a, const void *b)
{
    const struct level_span *left = a, *right = b;
    return left->start_ns != right->start_ns ? COMPARE(left->start_ns, right->start_ns)
                                             : COMPARE(left->end_ns, right->end_ns);
}

void levels_sort(struct levels *levels)
{
    VECTOR_EACH (track, &levels->tracks) {
        VECTOR_SORT(&(*track)->bins, by_number);
        VECTOR_SORT(&(*track)->spans, by_start_then_end);
    }
}

void levels_free(struct levels *levels)
{
    VECTOR_EACH (track, &levels->tracks) {
        free_entries(*track);
        free(*track);
    }
    VECTOR_FREE(&levels->tracks);
    levels->entry_count = 0;
}
