#include "analysis/funnels.h"

#include <string.h>

/* Start-up and a loop share no kernel either, but each of them has many. */
enum { MOST_KERNELS_A_CALLER = 4 };
/* A funnel has this many callers of its own, and kernels. Or else it has a good share of all
 * kernels, and its callers, near or far, divide them. */
enum { MANY = 3 };
#define LEAST_SHARE (1.0 / 3)
#define MOST_CALLERS_SHARE 0.75

/* Neighbouring sites. */
struct run {
    const struct launch_site *first, *end;
};

static int compare_sites(const void *left, const void *right)
{
    const struct launch_site *a = left, *b = right;
    return memcmp(a->lines, b->lines, sizeof a->lines);
}

/* Takes those sites from the start of `rest` that have one line at a level. */
static struct run take_run(struct run *rest, size_t level)
{
    struct run run = {rest->first, rest->first};
    while (run.end < rest->end && run.end->lines[level] == run.first->lines[level])
        run.end++;
    rest->first = run.end;
    return run;
}

static struct kernel_set kernels_of(struct run run)
{
    struct kernel_set kernels = {0};
    for (const struct launch_site *site = run.first; site < run.end; site++)
        kernel_set_unite(&kernels, site->kernels);
    return kernels;
}

/* For sites of one line: how many of their innermost lines are funnels. */
static size_t funnel_depth(struct run line, unsigned all_kernels)
{
    size_t level = 1, callers = 0;
    while (level < FUNNEL_LEVELS && line.first->lines[level] == line.end[-1].lines[level])
        level++;
    if (level == FUNNEL_LEVELS)
        return 0;
    struct kernel_set common = kernels_of(line);
    unsigned kernels = kernel_set_count(&common), most = 0;
    for (struct run rest = line; rest.first < rest.end;) {
        struct run caller = take_run(&rest, level);
        struct kernel_set own = kernels_of(caller);
        kernel_set_intersect(&common, &own);
        most = GREATER(most, kernel_set_count(&own));
        callers += caller.first->lines[level] != 0;
    }
    if (callers < 2 || kernel_set_count(&common) || kernels > MOST_KERNELS_A_CALLER * callers)
        return 0;
    if (level == 1 && callers >= MANY && kernels >= MANY)
        return 1;
    return kernels >= LEAST_SHARE * all_kernels && most <= MOST_CALLERS_SHARE * kernels ? level : 0;
}

struct funnel_lines funnels_find(struct launch_sites *sites)
{
    struct funnel_lines funnels = {0};
    if (!sites->count)
        return funnels;
    VECTOR_SORT(sites, compare_sites);
    struct run rest = {sites->items, sites->items + sites->count};
    struct kernel_set all = kernels_of(rest);
    while (rest.first < rest.end) {
        struct run line = take_run(&rest, 0);
        for (size_t level = funnel_depth(line, kernel_set_count(&all)); level-- > 0;)
            VECTOR_PUSH(&funnels, line.first->lines[level]);
    }
    return funnels;
}
