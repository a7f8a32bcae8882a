#include "writing/shared_ranges.h"

#include "base/hash.h"
#include "base/vector.h"

struct shared_range {
    uint32_t process, name;
    int64_t begin_ns, end_ns; /* INT64_MAX until they are known */
};

static struct shared_range *find_or_add(struct shared_ranges *ranges, uint32_t process, uint64_t id)
{
    struct shared_range *range = map_get(&ranges->by_key, hash_mix(process, id));
    if (!range) {
        range = NEW(struct shared_range);
        *range = (struct shared_range){process, .begin_ns = INT64_MAX, .end_ns = INT64_MAX};
        map_put(&ranges->by_key, hash_mix(process, id), range);
    }
    return range;
}

void shared_ranges_begin(struct shared_ranges *ranges, uint32_t process,
                         const struct range_begin_record *record)
{
    struct shared_range *range = find_or_add(ranges, process, record->range);
    range->name = record->name;
    range->begin_ns = record->time;
}

void shared_ranges_end(struct shared_ranges *ranges, uint32_t process,
                       const struct range_end_record *record, bool may_follow)
{
    if (may_follow || map_get(&ranges->by_key, hash_mix(process, record->range)))
        find_or_add(ranges, process, record->range)->end_ns = record->time;
}

bool shared_ranges_hold(const struct shared_ranges *ranges, uint32_t process, uint32_t name,
                        int64_t time_ns)
{
    MAP_EACH (slot, &ranges->by_key) {
        const struct shared_range *range = slot->value;
        if (range->process == process && range->name == name && range->begin_ns <= time_ns &&
            time_ns <= range->end_ns)
            return true;
    }
    return false;
}

void shared_ranges_forget(struct shared_ranges *ranges, const struct tracker *tracker,
                          int64_t before_ns)
{
    struct map kept = {0};
    MAP_EACH (slot, &ranges->by_key) {
        struct shared_range *range = slot->value;
        if (range->end_ns < before_ns || !map_get(&tracker->processes_by_id, range->process))
            free(range);
        else
            map_put(&kept, slot->key, range);
    }
    map_free(&ranges->by_key);
    ranges->by_key = kept;
}

void shared_ranges_free(struct shared_ranges *ranges)
{
    MAP_EACH (slot, &ranges->by_key)
        free(slot->value);
    map_free(&ranges->by_key);
}
