/* What a reader does not hand on. Secrets are always masked, since older tapes and other profilers'
 * traces hold them. With `redacts`, commands, hosts, folders and source text go too. */
#ifndef GPUTAPE_TIMELINE_REDACTION_H
#define GPUTAPE_TIMELINE_REDACTION_H

#include "timeline/catalog.h"

/* Each gives what may be shown of a text of its sort, which may be the empty name. */
const struct name *redact_command(struct catalog *catalog, const struct name *command);
const struct name *redact_source(struct catalog *catalog, const struct name *source);
const struct name *redact_file(struct catalog *catalog, const struct name *path);
const struct name *redact_note(struct catalog *catalog, const struct name *note);
const struct name *redact_any_name(struct catalog *catalog, const struct name *name);

/* These two keep different ones apart, by numbering them. */
const struct name *redact_host(struct catalog *catalog, const struct name *host);
const struct name *redact_uuid(struct catalog *catalog, const struct name *uuid);

/* NULL if the property is to be left out. */
const struct name *redact_property(struct catalog *catalog, const struct name *key,
                                   const struct name *value);

/* Takes a moment whose references are indices. False if it is to be left out. */
bool redact_moment(struct catalog *catalog, struct record *record);

#endif
