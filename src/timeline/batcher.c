#include "timeline/batcher.h"

#include "base/room.h"

/* Past a limit on waiting events the oldest go on, even if something earlier may yet come. It grows
 * with the processes, since the collector writes all that one has buffered before the next. */
enum { WAITING_FOR_ONE = 1 << 20, WAITING_FOR_EACH = 1 << 16, MAX_WAITING = 1 << 24 };

enum {
    BATCH_EVENTS = ROOM(16384, 16),
    TAKEN_AT_A_TIME = ROOM(512, 4),
    /* A batch also ends at these, so that memory is given back where a slice keeps nothing. */
    MOST_READS = 256,
    MOST_CHANGES = 1 << 14,
    BYTES_FOR_FIRST_WORK = 2 << 20,
    BLOCKS_AHEAD = 4,
};

static struct feed *feed_at(const struct batcher *batcher, size_t place)
{
    return &batcher->feeds[batcher->parts.inputs.items[place]];
}

static void line_up(struct batcher *batcher, struct feed *feed)
{
    if (feed->horizon_ns != INT64_MAX)
        order_add_alone(&batcher->lagging, feed->horizon_ns, feed, 0);
}

static void find_hindmost(struct batcher *batcher)
{
    struct ordered first = {0};
    order_take(&batcher->lagging, INT64_MAX, &first, 1);
    batcher->hindmost = (struct feed *)first.subject;
}

/* Things are numbered as they are met. So that hosts' devices and processes have the same numbers
 * whether or not the hosts are read apart, each input is first read until its work begins. */
static void read_until_work(struct batcher *batcher, struct feed *feed)
{
    while (feed->join && !feed->join->has_work && feed->bytes_read < BYTES_FOR_FIRST_WORK)
        feed_read(feed, false, batcher->slice.to_ns);
}

static void begin_part(struct batcher *batcher)
{
    const struct job_parts *parts = &batcher->parts;
    batcher->first_open = batcher->end_open;
    batcher->end_open = batcher->is_apart ? parts->ends.items[batcher->part] : parts->inputs.count;
    batcher->given_ns = INT64_MIN;
    size_t count = batcher->end_open - batcher->first_open;
    size_t helpers = workers_jobs(batcher->options.workers) - 1;
    batcher->options.blocks_ahead =
        count > 4 * BLOCKS_AHEAD ? 0 : LESSER(helpers, GREATER(BLOCKS_AHEAD / count, (size_t)1));
    for (size_t place = batcher->first_open; place < batcher->end_open; place++) {
        struct feed *feed = feed_at(batcher, place);
        feed_begin(feed, parts->inputs.items[place], &batcher->stage, &batcher->options);
        if (parts->ends.count > 1 && !batcher->options.follow)
            read_until_work(batcher, feed);
        line_up(batcher, feed);
    }
    find_hindmost(batcher);
}

static size_t excess_of_waiting(const struct batcher *batcher)
{
    size_t count = batcher->stage.order.count;
    if (LIKELY(count <= WAITING_FOR_ONE))
        return 0;
    size_t processes = batcher->stage.catalog.by_index[FIELD_PROCESS].count;
    return count - LESSER(count, LESSER(WAITING_FOR_ONE + processes * WAITING_FOR_EACH,
                                        (size_t)MAX_WAITING));
}

static void count_flags(struct health *counts, uint32_t flags)
{
    counts->invalid += (flags & OPERATION_INVALID) != 0;
    counts->early += (flags & OPERATION_EARLY) != 0;
    counts->late += (flags & OPERATION_LATE) != 0;
    counts->untimed += (flags & OPERATION_UNTIMED) != 0;
    counts->estimated += (flags & OPERATION_ESTIMATED) != 0;
    counts->serialised += (flags & OPERATION_SERIALISED) != 0;
    counts->repaired += (flags & OPERATION_REPAIRED) != 0;
}

static void number_operations(struct batcher *batcher, const struct operation **operations,
                              const struct operation **end)
{
    uint64_t count = batcher->operation_count, unlinked = 0;
    batcher->counts.operations += (uint64_t)(end - operations);
    for (; operations < end; operations++) {
        struct operation *operation = (struct operation *)*operations;
        for (struct operation *outer = operation; outer && !outer->id;
             outer = (struct operation *)outer->parent)
            outer->id = ++count;
        unlinked += !operation->launch;
        if (operation->flags & ~(uint32_t)OPERATION_REPLAYED)
            count_flags(&batcher->counts, operation->flags);
    }
    batcher->operation_count = count;
    batcher->counts.unlinked += unlinked;
}

static void note_asides(struct batcher *batcher, const struct batch_event *event,
                        const struct batch_event *end)
{
    for (; event < end; event++) {
        batcher->counts.unfinished += event->kind == EVENT_UNFINISHED;
        if (event->kind == EVENT_MOMENT && UNLIKELY(event->moment->record->kind == RECORD_total))
            running_totals_add(&batcher->totals, batcher->feeds[event->moment->input].public.uuid,
                               (struct total_record *)event->moment->record);
    }
}

/* One that has a number is already being read, as the parent of another, and so must stay as is. */
static void mark_if_late(const struct ordered *event)
{
    struct operation *operation = (struct operation *)event->subject;
    if ((event->arrival & TAG_KIND) == EVENT_OPERATION && !operation->id &&
        !(operation->flags & OPERATION_INVALID))
        operation->flags |= OPERATION_LATE;
}

/* Which kind comes next cannot be predicted, so each event is written to every list, and only the
 * lists that it belongs to grow. */
static void append_events(struct batcher *batcher, struct batch_store *store,
                          const struct ordered_list *list)
{
    VECTOR_RESERVE(&store->events, store->events.count + list->count);
    VECTOR_RESERVE(&store->asides, store->asides.count + list->count);
    VECTOR_RESERVE(&store->operations, store->operations.count + list->count);
    struct batch_event *event = store->events.items + store->events.count;
    struct batch_event *asides = store->asides.items;
    const struct operation **operations = store->operations.items;
    size_t aside_count = store->asides.count, operation_count = store->operations.count;
    int64_t given_ns = batcher->given_ns;
    uint64_t launches = 0;
    for (const struct ordered *next = list->items, *end = next + list->count; next < end; next++) {
        if (UNLIKELY(next->time_ns < given_ns))
            mark_if_late(next);
        else
            given_ns = next->time_ns;
        unsigned tag = (uint8_t)next->arrival;
        struct batch_event made = {
            given_ns, {next->subject}, tag & TAG_KIND, (uint32_t)operation_count};
        *event++ = asides[aside_count] = made;
        operations[operation_count] = next->subject;
        operation_count += tag == EVENT_OPERATION;
        aside_count += (tag != EVENT_OPERATION) & !(tag & TAG_PLAIN);
        launches += (tag & TAG_LAUNCH) != 0;
    }
    batcher->given_ns = given_ns;
    batcher->counts.launches += launches;
    number_operations(batcher, operations + store->operations.count, operations + operation_count);
    note_asides(batcher, asides + store->asides.count, asides + aside_count);
    store->events.count += list->count;
    store->asides.count = aside_count;
    store->operations.count = operation_count;
}

/* Returns how many it took, whether or not the slice kept them. */
static size_t take_events(struct batcher *batcher, struct batch_store *store, size_t most)
{
    struct ordered_list *taken = &batcher->taken;
    struct slice *slice = &batcher->slice;
    int64_t horizon_ns = batcher->hindmost ? batcher->hindmost->horizon_ns : INT64_MAX;
    struct order *order = &batcher->stage.order;
    most = LESSER(most, (size_t)TAKEN_AT_A_TIME);
    if (!(taken->count = order_take(order, horizon_ns, taken->items, most)))
        taken->count =
            order_take(order, INT64_MAX, taken->items, LESSER(most, excess_of_waiting(batcher)));
    if (slice->matcher || slice_is_bounded(slice)) {
        batcher->kept.count = 0;
        VECTOR_EACH (event, taken)
            slice_select(slice, &batcher->stage, event, &batcher->kept);
        taken = &batcher->kept;
    }
    if (taken->count)
        append_events(batcher, store, taken);
    return batcher->taken.count;
}

static bool read_hindmost(struct batcher *batcher)
{
    struct feed *feed = batcher->hindmost;
    if (!feed_read(feed, batcher->options.follow, batcher->slice.to_ns))
        return false;
    if (batcher->lagging.count || feed->horizon_ns == INT64_MAX) {
        line_up(batcher, feed);
        find_hindmost(batcher);
    }
    return true;
}

static void fill(struct batcher *batcher, struct batch_store *store)
{
    size_t room = batcher->batch_events;
    for (size_t reads = 0; room && reads < MOST_READS;) {
        size_t taken = take_events(batcher, store, room);
        room -= taken;
        if (taken)
            continue;
        if (!batcher->hindmost || batcher->stage.changes.count > MOST_CHANGES ||
            (batcher->is_waiting = !read_hindmost(batcher)))
            return;
        reads++;
    }
}

static bool part_is_over(const struct batcher *batcher)
{
    return !batcher->hindmost && !batcher->stage.order.count;
}

static void make_batch(struct task *task)
{
    struct batcher *batcher = CONTAINER_OF(task, struct batcher, task);
    struct stage *stage = &batcher->stage;
    struct batch_store *store = &batcher->stores[batcher->filling];
    if (batcher->is_stale)
        pages_release_spent(&stage->pages, &stage->instances, &store->spent);
    store->events.count = store->asides.count = store->operations.count = 0;
    batcher->is_stale = batcher->is_waiting = false;
    if (part_is_over(batcher)) {
        batcher->part += batcher->end_open > 0;
        begin_part(batcher);
    }
    fill(batcher, store);
    pages_find_spent(&stage->pages, order_first_ns(&stage->order), &store->spent);
    batcher->has_ended = part_is_over(batcher) && batcher->end_open == batcher->feed_count;
    store->batch = (struct batch){
        .part = batcher->part,
        .event_count = store->events.count,
        .operation_count = store->operations.count,
        .aside_count = store->asides.count,
        .events = store->events.items,
        .operations = store->operations.items,
        .asides = store->asides.items,
    };
}

static void show_counts(struct batcher *batcher)
{
    struct health *shown = &batcher->stage.health, counts = batcher->counts;
    counts.outlived = batcher->stage.outlived;
    counts.dropped = shown->dropped;
    counts.notes = shown->notes;
    counts.tallies = shown->tallies;
    *shown = counts;
    for (size_t place = batcher->first_unshown; place < batcher->end_open; place++) {
        struct feed *feed = feed_at(batcher, place);
        feed->shown = feed->source ? *feed->source : feed->last;
    }
    batcher->first_unshown = batcher->first_open;
}

const struct batch *batcher_hand_over(struct batcher *batcher)
{
    const struct batch *batch = &batcher->stores[batcher->filling].batch;
    changes_apply(&batcher->stage);
    show_counts(batcher);
    if (batcher->is_waiting && !batch->event_count &&
        !batcher->stores[batcher->filling].spent.count)
        return NULL;
    batcher->filling = (batcher->filling + 1) % COUNT_OF(batcher->stores);
    batcher->is_stale = true;
    return batch;
}

void batcher_open(struct batcher *batcher, const struct job *job)
{
    /* Tests show by this that no answer depends on where batches end. */
    const char *events = getenv("GPUTAPE_BATCH_EVENTS");
    unsigned long wanted = events ? strtoul(events, NULL, 10) : 0;
    batcher->batch_events = wanted ? LESSER(wanted, 1ul << 24) : BATCH_EVENTS;
    batcher->task.run = make_batch;
    batcher->parts = job_parts_of(job);
    stage_open(&batcher->stage);
    VECTOR_RESERVE(&batcher->taken, (size_t)TAKEN_AT_A_TIME);
}

void batcher_close(struct batcher *batcher)
{
    for (size_t i = 0; i < batcher->feed_count; i++)
        feed_close(&batcher->feeds[i]);
    for (struct batch_store *store = batcher->stores;
         store < batcher->stores + COUNT_OF(batcher->stores); store++) {
        VECTOR_FREE(&store->events);
        VECTOR_FREE(&store->asides);
        VECTOR_FREE(&store->operations);
        VECTOR_FREE(&store->spent);
    }
    stage_free(&batcher->stage);
    slice_free(&batcher->slice);
    order_free(&batcher->lagging);
    job_parts_free(&batcher->parts);
    running_totals_free(&batcher->totals);
    VECTOR_FREE(&batcher->taken);
    VECTOR_FREE(&batcher->kept);
    free(batcher->feeds);
}
