#include "budget.h"

#include "base/clock.h"
#include "base/hash.h"
#include "format/cuda_entry_points.h"
#include "state.h"

#include <stdlib.h>

#define SAMPLES_PART 0.6
#define BUILDING_PART 0.2
#define STACKS_PART 0.2

/* What may be spent ahead of the time that earns it, so that a short run is timed whole. */
#define CREDIT_NS (20 * MILLISECOND_NS)
#define BUILDING_CREDIT_NS (200 * MILLISECOND_NS)
#define UNKNOWN_LENGTH_NS (20 * MICROSECOND_NS)
/* What a launch is taken to keep the host busy for. */
#define LEAST_ACTIVE_NS (20 * MICROSECOND_NS)
#define QUEUED_NS (200 * MILLISECOND_NS)
#define FIRST_SAMPLE_COST_NS (9 * MICROSECOND_NS)

enum {
    KINDS = 1 << 16, /* kinds that collide share their chance, and no more */
    /* The nth launch of a kind has at least this chance in n, so that rare ones are timed too. */
    EARLY_SAMPLES = 3,
    UNKNOWN_SAMPLES = 32, /* until a poll has read the first, it may be long */
    URGENT_PERIOD = 4,
};

static struct kind {
    _Atomic uint32_t count, usual_ns;
} kinds[KINDS];

static struct {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint32_t threshold_ns;
    /* Timing all work this long fits the budget, even on a queue that is never idle. */
    _Atomic uint32_t long_ns;
    /* Only time with work earns credit, or a server's first requests would pay for its idleness.
     * Threads may lose each other's additions, which earns less. */
    _Atomic int64_t active_ns;
    _Atomic int64_t credit_ns, sample_cost_ns;
    _Atomic uint32_t millionths;
    int64_t earned_ns;
    _Atomic int64_t building_paid_ns; /* when the time passed will have paid for all twins */
} budget = {.sample_cost_ns = FIRST_SAMPLE_COST_NS};

static double share(double part)
{
    return part * RELAXED_LOAD(budget.millionths) / 1e6;
}

/* From 0 with full credit, through `long_ns` with none, to four times that in full debt. */
static void add_credit(int64_t added_ns)
{
    int64_t credit_ns = atomic_fetch_add(&budget.credit_ns, added_ns) + added_ns;
    int64_t bounded_ns = LESSER(GREATER(credit_ns, -CREDIT_NS), CREDIT_NS);
    if (bounded_ns != credit_ns)
        atomic_fetch_add(&budget.credit_ns, bounded_ns - credit_ns);
    double long_ns = LESSER((double)RELAXED_LOAD(budget.sample_cost_ns) / share(SAMPLES_PART), 1e9);
    double used = 1 - (double)bounded_ns / CREDIT_NS;
    RELAXED_STORE(budget.long_ns, (uint32_t)long_ns);
    RELAXED_STORE(budget.threshold_ns, (uint32_t)(long_ns * used * used));
}

static void read_setting(void)
{
    const char *setting = gtrt_setting(CUDA_BUDGET_VARIABLE);
    unsigned long millionths =
        gtrt_setting(CUDA_LIGHT_VARIABLE) && setting ? strtoul(setting, NULL, 10) : 0;
    budget.millionths = millionths ? (uint32_t)LESSER(millionths, 1000000) : CUDA_DEFAULT_BUDGET;
}

void budget_start(void)
{
    read_setting();
    for (struct kind *kind = kinds; kind < kinds + KINDS; kind++)
        if (RELAXED_LOAD(kind->count))
            RELAXED_STORE(kind->count, 0);
    budget.earned_ns = clock_monotonic_ns();
    budget.building_paid_ns = 0;
    add_credit(2 * CREDIT_NS);
}

void budget_earn(void)
{
    int64_t now_ns = clock_monotonic_ns();
    read_setting();
    int64_t active_ns = atomic_exchange(&budget.active_ns, 0),
            passed_ns = now_ns - budget.earned_ns;
    add_credit((int64_t)((double)LESSER(active_ns, passed_ns) * share(SAMPLES_PART)));
    /* Work that is queued now runs later. */
    budget.active_ns += LESSER(GREATER(active_ns - passed_ns, 0), QUEUED_NS);
    budget.earned_ns = now_ns;
}

enum need budget_need(struct work_key key, bool may_be_long)
{
    struct kind *kind = &kinds[key.hash % KINDS];
    uint64_t count = RELAXED_LOAD(kind->count) + 1, usual_ns = RELAXED_LOAD(kind->usual_ns);
    RELAXED_STORE(kind->count, (uint32_t)count);
    RELAXED_STORE(budget.active_ns,
                  RELAXED_LOAD(budget.active_ns) + GREATER((int64_t)usual_ns, LEAST_ACTIVE_NS));
    bool is_new = !usual_ns && count < EARLY_SAMPLES && RELAXED_LOAD(budget.credit_ns) > 0;
    if (is_new || (may_be_long && usual_ns >= RELAXED_LOAD(budget.long_ns)))
        return NEED_ALWAYS;
    uint64_t draw = hash_mix(hash_mix(0, count), key.seed) >> 32;
    uint64_t length_ns = usual_ns ? usual_ns : UNKNOWN_LENGTH_NS;
    bool is_drawn = draw * RELAXED_LOAD(budget.threshold_ns) >> 32 < length_ns;
    bool is_early =
        (draw * count >> 32 < EARLY_SAMPLES || (!usual_ns && count <= UNKNOWN_SAMPLES)) &&
        RELAXED_LOAD(budget.credit_ns) > 0;
    return is_drawn || is_early ? NEED_SAMPLE : NEED_NONE;
}

void budget_learn(uint64_t hash, int64_t length_ns)
{
    struct kind *kind = &kinds[hash % KINDS];
    int64_t usual_ns = RELAXED_LOAD(kind->usual_ns);
    length_ns = LESSER(GREATER(length_ns, 1), UINT32_MAX);
    RELAXED_STORE(kind->usual_ns,
                  (uint32_t)(usual_ns ? (3 * usual_ns + length_ns) / 4 : length_ns));
}

int64_t budget_usual_ns(uint64_t hash)
{
    return RELAXED_LOAD(kinds[hash % KINDS].usual_ns);
}

void budget_set_sample_cost(int64_t cost_ns)
{
    budget.sample_cost_ns = cost_ns;
}

void budget_spend_sample(void)
{
    add_credit(-RELAXED_LOAD(budget.sample_cost_ns));
}

void budget_spend(int64_t cost_ns)
{
    add_credit(-cost_ns);
}

bool budget_picks_replay(uint64_t number, int64_t length_ns, int64_t cost_ns, bool is_urgent)
{
    if (RELAXED_LOAD(budget.credit_ns) < -CREDIT_NS / 2)
        return false;
    if (is_urgent && number % URGENT_PERIOD == 0)
        return true;
    double chance = share(SAMPLES_PART / 2) * (double)length_ns / (double)GREATER(cost_ns, 1);
    return (double)(hash_mix(hash_mix(0, number), 0) >> 32) < chance * 0x1p32;
}

bool budget_allows_building(void)
{
    return (double)(budget.building_paid_ns - clock_monotonic_ns()) * share(BUILDING_PART) <
           BUILDING_CREDIT_NS;
}

void budget_spend_building(int64_t cost_ns)
{
    int64_t now_ns = clock_monotonic_ns(), paid_ns = budget.building_paid_ns;
    budget.building_paid_ns =
        GREATER(paid_ns, now_ns) + (int64_t)((double)cost_ns / share(BUILDING_PART));
}

double budget_stack_share(void)
{
    return share(STACKS_PART);
}
