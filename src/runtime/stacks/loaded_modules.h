/* The executable and the shared libraries of this process. All of these take the loader's lock. */
#ifndef GPUTAPE_RUNTIME_STACKS_LOADED_MODULES_H
#define GPUTAPE_RUNTIME_STACKS_LOADED_MODULES_H

#include <stdbool.h>
#include <stdint.h>

struct module {
    uintptr_t begin, end, bias;
    const char *path;         /* "" for the executable */
    const void *unwind_index; /* its .eh_frame_hdr, or NULL */
    const void *build_id;
    uint32_t build_id_size;
    bool may_be_replaced; /* by other code of the program's, at the same addresses */
};

static inline bool module_holds(const struct module *module, uintptr_t address)
{
    return address - module->begin < module->end - module->begin;
}

/* Its path is NULL if no file holds the address, as with generated code. */
struct module module_find(uintptr_t address);

/* Its `native_module`, or 0 if it has no file. `seed` changes with the meaning of addresses. */
uint32_t module_define(const struct module *module, uint64_t seed);

/* How many libraries have been unloaded so far. */
uint32_t modules_unloaded(void);

#endif
