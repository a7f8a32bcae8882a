/* Hosts' clocks may differ by more than a short run lasts, so time alone parts two inputs only
 * when they are very far apart. Otherwise it takes a contradiction between their labels. */
#include "timeline/job/runs.h"

#include "base/macros.h"

#define LONGEST_PAUSE_NS (SECOND_NS * 60 * 60 * 24)

struct sifting {
    VECTOR(struct input *) latest, earlier; /* each from the last to begin to the first */
    bool several_ranks, restarted;
};

static int64_t start_ns(const struct input *input)
{
    return LESSER(input->source->origin_unix_ns, INT64_MAX / 2);
}

static int64_t end_ns(struct input *input)
{
    label_measure(&input->label, &input->file);
    return start_ns(input) + input->label.length_ns;
}

static int latest_first(const void *left, const void *right)
{
    const struct input *a = *(struct input *const *)left, *b = *(struct input *const *)right;
    return start_ns(a) != start_ns(b) ? COMPARE(start_ns(b), start_ns(a)) : COMPARE(a, b);
}

static bool share_a_rank(const struct input_label *a, const struct input_label *b)
{
    return a->lowest_rank <= b->highest_rank && b->lowest_rank <= a->highest_rank &&
           (a->rank == b->rank || a->rank < 0 || b->rank < 0);
}

/* Rank 0 alone is no sign of a job: a batch system gives it to every script. */
static bool is_in_job(const struct sifting *sifting, const struct input_label *label)
{
    return sifting->several_ranks ? label->highest_rank >= 0 : sifting->restarted && label->run;
}

/* Whether `later` has taken the place of `input`. */
static bool is_replaced(const struct sifting *sifting, struct input *input, struct input *later)
{
    const struct input_label *a = &input->label, *b = &later->label;
    if (!share_a_rank(a, b))
        return false;
    bool windows_of_one_process =
        a->imported && b->imported && a->pid == b->pid && a->host == b->host;
    bool has_rank = sifting->several_ranks && is_in_job(sifting, a) && !windows_of_one_process;
    bool both_kept = input->file.last_segment && later->file.last_segment;
    /* Workers that know only their local rank share it with those of other hosts. */
    return (has_rank && a->host == b->host) ||
           ((has_rank || both_kept) && end_ns(input) < start_ns(later));
}

static bool is_of_another_job(const struct sifting *sifting, const struct input_label *label)
{
    if (!is_in_job(sifting, label))
        return false;
    VECTOR_EACH (later, &sifting->latest) {
        const struct input_label *other = &(*later)->label;
        if (!is_in_job(sifting, other) || other->imported != label->imported)
            continue;
        return other->run != label->run ||
               (other->size && label->size && other->size != label->size);
    }
    return false;
}

static bool is_long_before(struct input *input, const struct input *later)
{
    bool same_job = input->label.run && input->label.run == later->label.run;
    return !same_job && !input_counts_from_boot(input) &&
           start_ns(later) - start_ns(input) > LONGEST_PAUSE_NS &&
           start_ns(later) - end_ns(input) > LONGEST_PAUSE_NS;
}

static bool any_shares_a_rank(struct input *const *others, size_t count, const struct input *input)
{
    for (size_t i = 0; i < count; i++)
        if (share_a_rank(&others[i]->label, &input->label))
            return true;
    return false;
}

/* The latest input that was replaced, and what replaced it. One run ended between them. */
struct turnover {
    struct input *old, *new;
};

static bool is_earlier(const struct sifting *sifting, struct input *input,
                       struct turnover *turnover)
{
    VECTOR_EACH (later, &sifting->latest)
        if (is_replaced(sifting, input, *later)) {
            *turnover = turnover->old ? *turnover : (struct turnover){input, *later};
            return true;
        }
    return sifting->latest.count &&
           (is_of_another_job(sifting, &input->label) ||
            is_long_before(input, sifting->latest.items[sifting->latest.count - 1]));
}

/* The highest ranks of a larger, earlier run have nothing in their place. They go with the run
 * that they are nearer to. */
static void find_leftovers(struct sifting *sifting, struct turnover turnover)
{
    int64_t new_ns = start_ns(turnover.new), old_ns = LESSER(end_ns(turnover.old), new_ns);
    size_t replaced = sifting->earlier.count;
    VECTOR_EACH (each, &sifting->latest) {
        struct input *input = *each;
        if (is_in_job(sifting, &input->label) && start_ns(input) < old_ns + (new_ns - old_ns) / 2 &&
            (start_ns(input) <= start_ns(turnover.old) ||
             !any_shares_a_rank(sifting->earlier.items, replaced, input)) &&
            end_ns(input) < new_ns)
            VECTOR_PUSH(&sifting->earlier, input);
    }
}

static void sift(struct sifting *sifting, struct inputs *inputs)
{
    VECTOR(struct input *) all = {0};
    VECTOR_EACH (input, &inputs->list) {
        sifting->several_ranks |= input->label.highest_rank > 0;
        sifting->restarted |= input->label.restarted;
        if (input->source->origin_unix_ns)
            VECTOR_PUSH(&all, input);
    }
    VECTOR_SORT(&all, latest_first);
    struct turnover turnover = {0};
    VECTOR_EACH (input, &all) {
        if (is_earlier(sifting, *input, &turnover))
            VECTOR_PUSH(&sifting->earlier, *input);
        else
            VECTOR_PUSH(&sifting->latest, *input);
    }
    if (turnover.old)
        find_leftovers(sifting, turnover);
    VECTOR_FREE(&all);
}

bool leave_out_earlier_runs(struct inputs *inputs, const char **stray, struct error *error)
{
    struct sifting sifting = {0};
    sift(&sifting, inputs);
    bool sifted = true;
    VECTOR_EACH (each, &sifting.earlier) {
        struct input *input = *each;
        bool was_launched = input->label.rank >= 0 || input->label.run;
        if ((input->left_out = !input->named))
            omissions_add(&inputs->omissions, OMITTED_EARLIER_RUN, "%s", input->file.path);
        else if (was_launched && is_in_job(&sifting, &input->label))
            sifted = error_set(error,
                               "%s is from an earlier run of the job than other tapes given; "
                               "name the tapes of one run",
                               input->file.path);
        else
            *stray = input->file.path;
    }
    VECTOR_FREE(&sifting.latest);
    VECTOR_FREE(&sifting.earlier);
    inputs_prune(inputs);
    return sifted;
}
