#include "collect/placing/lengths.h"

#include "base/hash.h"
#include "base/macros.h"

#include <math.h>

#define SAMPLES_FOLLOWED 32.0
#define KERNEL_WITH_NO_BASIS_NS 5000.0

/* Of a transfer that has no timed fellow, to within a few times. */
#define TRANSFER_START_NS 1500.0
#define DEVICE_BYTES_A_NS 1000.0
#define HOST_BYTES_A_NS 15.0

enum { MOST_MEANS = 1 << 17, FAR_TIMES = 4 };

static void take_in(struct running_mean *mean, double value, double error)
{
    mean->count += mean->count < UINT32_MAX;
    double weight = 1 / fmin(mean->count, SAMPLES_FOLLOWED), step = value - mean->mean;
    mean->mean += weight * step;
    mean->variance = (1 - weight) * (mean->variance + weight * step * step);
    mean->error += weight * (error - mean->error);
}

void running_mean_add(struct running_mean *mean, double value, double error, bool is_provisional)
{
    if (!mean->count || mean->is_provisional) {
        *mean = (struct running_mean){1, is_provisional, value, 0, error, mean->uses};
        return;
    }
    if (is_provisional)
        return;
    if (mean->count == 1 && !mean->lone && mean->mean > FAR_TIMES * value) {
        *mean = (struct running_mean){1, false, value, 0, error, mean->uses, mean->mean, 1};
        return;
    }
    if (mean->count - mean->lone_at > SAMPLES_FOLLOWED)
        mean->lone = 0;
    if (value > FAR_TIMES * (mean->mean + sqrt(mean->variance))) {
        double earlier = mean->lone;
        mean->lone = earlier ? 0 : value;
        mean->lone_at = mean->count;
        if (!earlier)
            return;
        take_in(mean, earlier, error);
    }
    take_in(mean, value, error);
}

double running_mean_deviation(const struct running_mean *mean)
{
    double count = fmin(mean->count, SAMPLES_FOLLOWED);
    return mean->count < SAMPLES_FOR_A_DEVIATION ? mean->mean / 10
                                                 : sqrt(mean->variance * count / (count - 1));
}

/* Each value takes the latest samples, so over a run all samples count about alike. */
double running_mean_error(const struct running_mean *mean, double deviation, double uses)
{
    double count = mean->count, factor = 2 + 4 / fmax(count - 1, 2);
    return mean->error + mean->lone / (count + 1) + factor * deviation * sqrt(1 / count + 1 / uses);
}

static bool is_on_host(uint32_t memory)
{
    return memory == MEMORY_PAGEABLE || memory == MEMORY_PINNED;
}

struct fellows fellows_of(uint32_t work_id, const struct work_record *work, uint64_t bytes,
                          uint64_t earlier[2])
{
    bool is_transfer = work->kind == OPERATION_COPY || work->kind == OPERATION_FILL;
    uint64_t size_class = is_transfer ? (uint64_t)(64 - __builtin_clzll(bytes | 1)) : 0;
    uint64_t own = hash_mix(work_id, size_class);
    struct fellows fellows = {{
        [FELLOWS_IN_PLACE] = hash_mix(hash_mix(own, earlier[0]), earlier[1]),
        [FELLOWS_OF_WORK] = own,
        [FELLOWS_OF_NAME] = hash_mix(work->name, size_class / 4 + 64),
    }};
    bool crosses_bus = is_on_host(work->source) || is_on_host(work->destination);
    if (is_transfer)
        fellows.usual_ns =
            TRANSFER_START_NS + (double)bytes / (crosses_bus ? HOST_BYTES_A_NS : DEVICE_BYTES_A_NS);
    earlier[1] = earlier[0];
    earlier[0] = own;
    return fellows;
}

/* Transfers are kept as multiples of what is usual for their size. */
static double unit_of(const struct fellows *fellows)
{
    return fellows->usual_ns ? fellows->usual_ns : 1;
}

void lengths_learn(struct lengths *lengths, const struct fellows *fellows, double length_ns,
                   double error_ns, bool is_rough)
{
    if (lengths->means.count > MOST_MEANS)
        lengths_free(lengths);
    bool is_cold = !map_get(&lengths->means, fellows->keys[FELLOWS_OF_WORK]);
    for (size_t level = 0; level < FELLOW_LEVELS; level++) {
        struct running_mean *mean = map_get(&lengths->means, fellows->keys[level]);
        if (!mean)
            map_put(&lengths->means, fellows->keys[level],
                    mean = ARENA_NEW(&lengths->arena, struct running_mean));
        running_mean_add(mean, length_ns / unit_of(fellows), error_ns / unit_of(fellows),
                         is_rough || is_cold);
    }
}

struct guess lengths_guess(struct lengths *lengths, const struct fellows *fellows)
{
    struct running_mean *mean = map_get(&lengths->means, fellows->keys[FELLOWS_IN_PLACE]);
    struct running_mean *wider = mean && mean->count >= SAMPLES_FOR_A_DEVIATION
                                     ? mean
                                     : map_get(&lengths->means, fellows->keys[FELLOWS_OF_WORK]);
    double unit = unit_of(fellows);
    if (wider) {
        mean = mean && !mean->is_provisional ? mean : wider;
        double deviation = running_mean_deviation(wider);
        return (struct guess){unit * mean->mean, unit * deviation,
                              unit * running_mean_error(mean, deviation, ++mean->uses), true};
    }
    mean = map_get(&lengths->means, fellows->keys[FELLOWS_OF_NAME]);
    if (!mean && !fellows->usual_ns)
        return (struct guess){KERNEL_WITH_NO_BASIS_NS};
    double length_ns = unit * (mean ? mean->mean : 1);
    return (struct guess){length_ns, length_ns, 2 * length_ns, true};
}

void lengths_free(struct lengths *lengths)
{
    map_free(&lengths->means);
    arena_free(&lengths->arena);
    *lengths = (struct lengths){0};
}
