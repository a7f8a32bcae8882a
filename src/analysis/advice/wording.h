/* Findings in words. Evidence states only what was recorded, and says what was not. A remedy
 * follows from the evidence, and is never one that the program is known to use. */
#ifndef GPUTAPE_ANALYSIS_ADVICE_WORDING_H
#define GPUTAPE_ANALYSIS_ADVICE_WORDING_H

#include "analysis/advice/findings.h"

struct fault_words {
    const char *kind;  /* for programs; several faults share one that a release has given them */
    const char *cause; /* tells those apart */
    const char *title;
    const char *limit; /* follows "limited by" */
};

struct fault_words finding_words(const struct finding *finding);

/* The host launched nothing, and the recording cannot tell why. */
bool finding_is_unexplained(const struct finding *finding);

void evidence_append(struct buffer *text, const struct findings *findings,
                     const struct finding *finding);
void remedy_append(struct buffer *text, const struct findings *findings,
                   const struct finding *finding);

/* As in "train.py:12". */
void line_append(struct buffer *text, const struct frame *frame);

/* Which part of PyTorch's DataLoader a finding's time is in. */
enum loader_part { LOADER_NONE, LOADER_FETCHING, LOADER_WAITING, LOADER_STARTING };
enum loader_part finding_loader_part(const struct finding *finding);

/* A property of the first process that has it, or NULL. */
const char *findings_property(const struct findings *findings, const char *key);

#endif
