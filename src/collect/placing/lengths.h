/* How long work takes, by those of its fellows that were timed. */
#ifndef GPUTAPE_COLLECT_PLACING_LENGTHS_H
#define GPUTAPE_COLLECT_PLACING_LENGTHS_H

#include "base/map.h"
#include "format/events.h"

enum { SAMPLES_FOR_A_DEVIATION = 3 };

/* A mean that follows the latest few dozen samples. A zeroed one has none. */
struct running_mean {
    uint32_t count;
    bool is_provisional; /* its one sample is cold or rough, and the next replaces it */
    double mean, variance;
    double error; /* what the timing itself can be wrong by */
    double uses;
    /* A sample far above all others is most often another process's turn on the GPU. It widens the
     * error, and joins the mean only if a second one follows. */
    double lone;
    uint32_t lone_at; /* `count` when it came */
};

void running_mean_add(struct running_mean *mean, double value, double error, bool is_provisional);

/* Half of a 95% interval for each of `uses` values that the mean stands for, once they are summed.
 * `deviation` is that of one. */
double running_mean_error(const struct running_mean *mean, double deviation, double uses);
double running_mean_deviation(const struct running_mean *mean);

/* Fellows, from the nearest: the same work after the same two others, which tells apart the shapes
 * behind one kernel and grid; the same work; and work of the same name. */
enum { FELLOWS_IN_PLACE, FELLOWS_OF_WORK, FELLOWS_OF_NAME, FELLOW_LEVELS };

struct fellows {
    uint64_t keys[FELLOW_LEVELS];
    double usual_ns; /* for a copy or fill of its size on any device; else 0 */
};

struct guess {
    double length_ns, deviation_ns, error_ns;
    bool has_basis;
};

/* A zeroed one is empty. */
struct lengths {
    struct map means;
    struct arena arena;
};

/* `earlier` has the queue's last two pieces of work, and is moved on. */
struct fellows fellows_of(uint32_t work_id, const struct work_record *work, uint64_t bytes,
                          uint64_t earlier[2]);

void lengths_learn(struct lengths *lengths, const struct fellows *fellows, double length_ns,
                   double error_ns, bool is_rough);
struct guess lengths_guess(struct lengths *lengths, const struct fellows *fellows);
void lengths_free(struct lengths *lengths);

#endif
