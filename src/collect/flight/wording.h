/* Puts what the collector knows by ids into words. */
#ifndef GPUTAPE_COLLECT_FLIGHT_WORDING_H
#define GPUTAPE_COLLECT_FLIGHT_WORDING_H

#include "format/definitions.h"
#include "tracker/scope.h"

/* NULL unless the id is of that kind. */
const void *definition_of(const struct definitions *definitions, enum record_kind kind,
                          uint32_t id);

/* Never NULL. */
const char *name_text(const struct definitions *definitions, uint32_t id);

/* Demangled. */
void append_work_name(struct buffer *text, const struct definitions *definitions, uint32_t id);
void append_scope_path(struct buffer *text, const struct definitions *definitions,
                       const struct scope *scope);

/* " at file:line in function, from ...", innermost first. */
void append_stack(struct buffer *text, const struct definitions *definitions, uint32_t id);

#endif
