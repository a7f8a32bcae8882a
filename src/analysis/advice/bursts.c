#include "analysis/advice/bursts.h"

#include "base/macros.h"

static void make_room(struct bursts *bursts, uint64_t position)
{
    for (; position >> bursts->shift >= BURST_BINS; bursts->shift++)
        for (size_t bin = 0; bin < BURST_BINS; bin++)
            bursts->ns[bin] =
                bin < BURST_BINS / 2 ? bursts->ns[2 * bin] + bursts->ns[2 * bin + 1] : 0;
}

void bursts_add(struct bursts *bursts, uint64_t position, int64_t ns)
{
    make_room(bursts, position);
    bursts->ns[position >> bursts->shift] += (float)ns;
}

double bursts_recurring_share(struct bursts *bursts, uint64_t first, uint64_t last)
{
    make_room(bursts, last);
    double all_ns = 0, burst_ns = 0, before_ns = 0;
    for (size_t bin = first >> bursts->shift; bin < BURST_BINS; bin++) {
        double ns = (double)bursts->ns[bin];
        all_ns += ns;
        burst_ns = GREATER(burst_ns, before_ns + ns);
        before_ns = bursts->shift ? ns : 0; /* a burst may lie across an edge */
    }
    return burst_ns * 3 <= all_ns * 2 ? 1 : 1 - burst_ns / all_ns;
}
