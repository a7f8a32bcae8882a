#include "timeline/demangle.h"

#include "format/vocabulary.h"

#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <demangle.h>
#include <setjmp.h>

/* The demangler keeps its tables on the stack, in proportion to the symbol. */
enum { MAX_SYMBOL_BYTES = 8 << 10 };

struct demangling {
    struct buffer *readable;
    size_t limit;
    jmp_buf too_long;
};

/* A short symbol can expand without bound. This demangler allocates nothing, so it can be left. */
static void take_piece(const char *piece, size_t size, void *context)
{
    struct demangling *demangling = context;
    if (demangling->readable->count + size > demangling->limit)
        longjmp(demangling->too_long, 1);
    buffer_append(demangling->readable, piece, size);
}

static bool expand(const char *symbol, struct buffer *readable)
{
    struct demangling demangling = {readable, readable->count + LIMIT_NAME_BYTES};
    if (strlen(symbol) > MAX_SYMBOL_BYTES)
        return false;
    if (setjmp(demangling.too_long))
        return false;
    return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_TYPES | DMGL_NO_RECURSE_LIMIT,
                                      take_piece, &demangling);
}

bool demangle(const char *symbol, struct buffer *readable)
{
    size_t before = readable->count;
    if (strncmp(symbol, "_Z", 2) == 0 && expand(symbol, readable))
        return true;
    readable->count = before;
    return false;
}
