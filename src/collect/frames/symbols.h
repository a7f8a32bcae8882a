/* Finds the function, file and line of an address in an executable or library, with libdw. */
#ifndef GPUTAPE_COLLECT_FRAMES_SYMBOLS_H
#define GPUTAPE_COLLECT_FRAMES_SYMBOLS_H

#include <stddef.h>
#include <stdint.h>

struct symbols;

/* NULL if the file cannot be read, has been replaced by another build, or we have no libdw. */
struct symbols *symbols_open(const char *path, const void *build_id, size_t build_id_size);
/* The same without lines and inlined functions, which take long to read. */
struct symbols *symbols_open_functions(const char *path);
void symbols_close(struct symbols *symbols); /* takes NULL */

/* Texts are NULL where unknown, and last until the callback returns. Functions may be mangled. */
struct code_place {
    const char *function, *file;
    uint32_t line;
};

/* Calls back at least once: for each inlined function, innermost first, and last for the function
 * that holds them. `symbols` may be NULL. */
void symbols_resolve(struct symbols *symbols, uint64_t offset,
                     void (*found)(const struct code_place *place, void *context), void *context);

#endif
