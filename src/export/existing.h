/* What an export would replace. */
#ifndef GPUTAPE_EXPORT_EXISTING_H
#define GPUTAPE_EXPORT_EXISTING_H

#include "export/export.h"

/* What the regular file is, such as "a trace", if only --force should replace it. NULL if it is
 * empty, an earlier export, or plain text under a name that suits the format. */
const char *existing_describe(const char *path, const struct exporter *exporter);

#endif
