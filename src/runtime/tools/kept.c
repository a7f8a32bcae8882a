/* Keeps definitions in the process while there are tools, to turn ids back into names and device
 * ticks into times. Nothing is freed, so readers need no lock; past a bound nothing more is kept.
 */
#include "runtime/tools/tools.h"

#include <stdlib.h>

enum { PAGE_IDS = 4096, MAX_PAGES = 4096, MAX_KEPT_BYTES = 64 << 20, MAX_DEVICES = 256 };

/* What follows a kept clock: its last pair. `version` is odd while that is being changed. */
struct last_pair {
    _Atomic uint64_t version, ticks;
    _Atomic int64_t time_ns;
};

typedef struct record *_Atomic kept_page[PAGE_IDS];

/* Passing ids have a shelf of their own, so that scopes' names cannot crowd out kernels'. */
static struct shelf {
    kept_page *_Atomic pages[MAX_PAGES];
    size_t bytes;
} shelves[2];

static struct gputape_device devices[MAX_DEVICES];
static _Atomic uint32_t device_count;
static int64_t first_ticks, first_ns;

void kept_start(void)
{
    first_ticks = ticks_now();
    first_ns = clock_monotonic_ns();
}

static struct shelf *shelf_of(uint32_t id)
{
    return &shelves[(id & ID_PASSING) != 0];
}

static const void *find(uint32_t id, enum record_kind kind)
{
    uint32_t number = (id & ~ID_PASSING) / PAGE_IDS;
    kept_page *page = number < MAX_PAGES ? atomic_load(&shelf_of(id)->pages[number]) : NULL;
    const struct record *record = page ? atomic_load(&(*page)[id % PAGE_IDS]) : NULL;
    return record && record->kind == kind ? record : NULL;
}

const char *kept_text(uint32_t name)
{
    const struct name_record *record = find(name, RECORD_name);
    return record ? RECORD_BYTES(record) : "";
}

/* What follows a kept device is its id for tools. */
static void list_device(struct device_record *record)
{
    uint32_t count = atomic_load(&device_count);
    if (count == MAX_DEVICES)
        return;
    devices[count] = (struct gputape_device){sizeof *devices,         count + 1,
                                             record->ordinal,         api_name(record->api),
                                             kept_text(record->name), kept_text(record->uuid)};
    *(uint32_t *)(record + 1) = count + 1;
    atomic_store(&device_count, count + 1);
}

const struct gputape_device *gputape_device_find(uint32_t id)
{
    return id && id <= atomic_load(&device_count) ? &devices[id - 1] : NULL;
}

uint32_t kept_device_id(uint32_t device)
{
    const struct device_record *record = find(device, RECORD_device);
    return record ? *(const uint32_t *)(record + 1) : 0;
}

void tools_keep_definition(const struct record *definition)
{
    unsigned kind = definition->kind;
    uint32_t id = RECORD_AS(definition, definition)->id, page = (id & ~ID_PASSING) / PAGE_IDS;
    struct shelf *shelf = shelf_of(id);
    kept_page *_Atomic *pages = shelf->pages;
    bool is_plentiful = kind == RECORD_name || kind == RECORD_work;
    if (page >= MAX_PAGES ||
        (is_plentiful ? shelf->bytes > MAX_KEPT_BYTES
                      : kind != RECORD_device && kind != RECORD_queue && kind != RECORD_clock))
        return;
    if (!atomic_load(&pages[page]))
        atomic_store(&pages[page], calloc(1, sizeof(kept_page)));
    size_t size = kind == RECORD_name
                      ? sizeof(struct name_record) + RECORD_AS(name, definition)->length
                      : record_size(definition);
    struct record *copy =
        atomic_load(&pages[page]) ? calloc(1, size + sizeof(struct last_pair)) : NULL;
    if (!copy)
        return;
    memcpy(copy, definition, size);
    shelf->bytes += size + sizeof(struct last_pair);
    if (kind == RECORD_device)
        list_device((struct device_record *)(void *)copy);
    atomic_store(&(*atomic_load(&pages[page]))[id % PAGE_IDS], copy);
}

enum operation_kind kept_work_kind(uint32_t work)
{
    const struct work_record *record = find(work, RECORD_work);
    return record ? record->kind : OPERATION_KERNEL;
}

enum api kept_queue_api(uint32_t queue)
{
    const struct queue_record *record = find(queue, RECORD_queue);
    const struct device_record *device = record ? find(record->device, RECORD_device) : NULL;
    return device ? device->api : API_NONE;
}

enum operation_kind kept_describe(uint32_t work_id, uint32_t queue_id, uint32_t device,
                                  struct gputape_work *out)
{
    static const struct work_record unknown;
    const struct work_record *work = find(work_id, RECORD_work);
    const struct queue_record *queue = find(queue_id, RECORD_queue);
    work = work ? work : &unknown;
    *out = (struct gputape_work){
        .size = sizeof *out,
        .device = kept_device_id(queue ? queue->device : device),
        .queue = queue ? queue->number : 0,
        .kind = operation_kind_name(work->kind),
        .name = kept_text(work->name),
        .grid = {work->grid_x, work->grid_y, work->grid_z},
        .block = {work->block_x, work->block_y, work->block_z},
        .shared_bytes = work->shared_bytes,
    };
    return work->kind;
}

/* The rate of ticks is rough at first, but then so is the stretch that it is applied to short. */
static int64_t monotonic_ns_at(int64_t ticks)
{
    int64_t now_ticks = ticks_now(), now_ns = clock_monotonic_ns();
    double period_ns = (double)(now_ns - first_ns) / (double)GREATER(now_ticks - first_ticks, 1);
    return now_ns - (int64_t)((double)(now_ticks - ticks) * period_ns);
}

void kept_take_pair(const struct clock_pair_record *pair)
{
    struct clock_record *clock = (void *)find(pair->clock, RECORD_clock);
    if (!clock)
        return;
    struct last_pair *last = (void *)(clock + 1);
    uint64_t version = atomic_load(&last->version) & ~UINT64_C(1);
    if (!atomic_compare_exchange_strong(&last->version, &version, version + 1))
        return;
    atomic_store(&last->ticks, pair->ticks);
    atomic_store(&last->time_ns, monotonic_ns_at(pair->time));
    atomic_store(&last->version, version + 2);
}

static bool read_pair(const struct last_pair *last, uint64_t *ticks, int64_t *time_ns)
{
    for (int tries = 0; tries < 1000; tries++) {
        uint64_t version = atomic_load(&last->version);
        *ticks = atomic_load(&last->ticks);
        *time_ns = atomic_load(&last->time_ns);
        if (version % 2 == 0 && atomic_load(&last->version) == version)
            return version;
        sched_yield();
    }
    return false;
}

bool kept_times(const struct operation_record *operation, int64_t *start_ns, int64_t *end_ns)
{
    const struct queue_record *queue = find(operation->queue, RECORD_queue);
    const struct clock_record *clock = queue ? find(queue->clock, RECORD_clock) : NULL;
    uint64_t ticks;
    int64_t time_ns;
    if (!clock || !operation->start || operation->flags & OPERATION_INVALID ||
        !read_pair((const void *)(clock + 1), &ticks, &time_ns))
        return false;
    /* Shifting up and back makes a difference of a narrow counter signed. */
    unsigned spare = clock->valid_bits && clock->valid_bits < 64 ? 64 - clock->valid_bits : 0;
    double since_ns = (double)((int64_t)((operation->start - ticks) << spare) >> spare);
    double length_ns = (double)((int64_t)((operation->end - operation->start) << spare) >> spare);
    since_ns *= clock->period_ns;
    length_ns *= clock->period_ns;
    const double year_ns = 3e16;
    if (!(length_ns >= 0 && length_ns < year_ns && since_ns > -year_ns && since_ns < year_ns))
        return false;
    *start_ns = time_ns + (int64_t)since_ns;
    *end_ns = *start_ns + (int64_t)(length_ns + 0.5);
    return true;
}
