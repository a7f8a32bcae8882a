/* The definitions that a tape's writer may need, each content once. A zeroed store is empty.
 *
 * A definition stays for ever unless it is loose. A sweep frees the loose ones that nothing marked
 * or lasting refers to, and their ids are then given out again. */
#ifndef GPUTAPE_FORMAT_DEFINITIONS_H
#define GPUTAPE_FORMAT_DEFINITIONS_H

#include "base/map.h"
#include "base/vector.h"
#include "format/events.h"

enum hold { HOLD_NONE = 0, HOLD_MARKED = 1, HOLD_LASTING = 2 };

struct swept_definition {
    uint32_t id;
    struct record *record;
};

struct definitions {
    struct map by_hash; /* to an id, which may have been swept since */
    VECTOR(const struct record *) by_id;
    VECTOR(uint8_t) holds; /* by id */
    VECTOR(bool) is_name;  /* likewise, so that a sweep visits no name */
    /* Each is freed only when its id is given out again, which keeps a sweep's pause short. */
    VECTOR(struct swept_definition) swept;
    struct dictionary put; /* a reader's records */
    struct buffer scratch;
    size_t count, name_count;
    size_t loose_since_sweep; /* counts repeats too */
    uint64_t refused;         /* for being past a limit */
    uint64_t cut_names;
};

/* Returns the id for this content, whatever its `id` says, or 0 past a limit. */
uint32_t definitions_add(struct definitions *definitions, const struct record *definition);
uint32_t definitions_add_loose(struct definitions *definitions, const struct record *definition);

/* For a reader, whose store takes nothing else: keeps a definition under the id that it has. */
void definitions_put(struct definitions *definitions, const struct record *definition);

/* A text that is too long is cut and marked. An empty one is 0. */
uint32_t definitions_name(struct definitions *definitions, const char *text, size_t length);
uint32_t definitions_text(struct definitions *definitions, const char *text);

/* NULL for an unknown id. The stored record's `id` is 0. */
static inline const struct record *definitions_get(const struct definitions *definitions,
                                                   uint32_t id)
{
    return id < definitions->by_id.count ? definitions->by_id.items[id] : NULL;
}

/* Keeps a definition through the next sweep. It takes 0. */
static inline void definitions_mark(struct definitions *definitions, uint32_t id)
{
    if (id < definitions->holds.count)
        definitions->holds.items[id] |= HOLD_MARKED;
}

/* Marks all that a record refers to. */
void definitions_mark_references(struct definitions *definitions, const struct record *record);

void definitions_sweep(struct definitions *definitions);

void definitions_free(struct definitions *definitions);

#endif
