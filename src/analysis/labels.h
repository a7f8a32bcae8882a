/* Tells counters in scopes' names from numbers that mean something.
 *
 * Names that differ only in their numbers are a family. A number is a counter, and is folded to N,
 * if a word such as "step" comes before it, or if it takes many values and the names do not repeat.
 * So "step 1", "step 2" ... share the label "step N", while "layer 3" and "batch 32" keep theirs.
 * The evidence grows with the timeline, so labels merge as time goes on; they never split. */
#ifndef GPUTAPE_ANALYSIS_LABELS_H
#define GPUTAPE_ANALYSIS_LABELS_H

#include "base/map.h"
#include "base/vector.h"
#include "timeline/model.h"

struct family {
    uint32_t index;
    uint32_t number_count;
    uint32_t folded, meaningful; /* a bit for each number */
    bool names_parts; /* its names are different parts of a model, not one thing in several sizes */
    VECTOR(struct label *) labels;
};

struct label {
    uint32_t index;
    struct family *family;
    const struct name *name; /* the first that it stood for */
    const char *text;        /* that name, or once there is another, their pattern */
    size_t length;
    const void *first_user;
    bool repeats, has_several_names;
    struct label *merged_into;
};

/* A zeroed one is empty. */
struct labels {
    bool keep_numbers;
    bool crowded; /* a family is past its limit: time to review */
    uint32_t count;
    VECTOR(struct label *) by_name, unshown;
    VECTOR(struct family *) families;
    struct dictionary family_by_pattern, label_by_pattern;
    struct arena arena;
    struct buffer scratch;
};

struct label *labels_find(struct labels *labels, const struct name *name, enum scope_kind kind);

/* Counts one use of a name. Each user, a thread or a queue, has counters of its own. */
static inline void label_use(struct label *label, const void *user)
{
    label->repeats |= label->first_user == user;
    if (!label->first_user)
        label->first_user = user;
}

/* Finding labels changes nothing that others read of them. This and the next do. */
void labels_show_patterns(struct labels *labels);

/* Folds the numbers that have turned out to be counters. Returns whether any labels merged. */
bool labels_review(struct labels *labels);
void labels_free(struct labels *labels);

static inline struct label *label_current(struct label *label)
{
    while (label->merged_into)
        label = label->merged_into;
    return label;
}

#endif
