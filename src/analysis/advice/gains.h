/* Predicts what mending each finding would gain, by making its remedy in a replay. */
#ifndef GPUTAPE_ANALYSIS_ADVICE_GAINS_H
#define GPUTAPE_ANALYSIS_ADVICE_GAINS_H

#include "analysis/advice/findings.h"

struct gain gain_of(const struct findings *findings, const struct finding *finding);

#endif
