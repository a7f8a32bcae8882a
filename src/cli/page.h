/* `report --html`, which is the export of that format. */
#ifndef GPUTAPE_CLI_PAGE_H
#define GPUTAPE_CLI_PAGE_H

#include "analysis/analysis.h"
#include "report/selection.h"

/* Returns the exit status. */
int page_save(const struct selection *selection, const struct analysis_options *options,
              const char *path, bool strict, bool force);

#endif
