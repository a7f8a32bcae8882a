/* The linker sends this library's own calls of free() and close() here. See base/ledger.h. */
#include "base/ledger.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void __real_free(void *memory);
int __real_close(int descriptor);

void __wrap_free(void *memory)
{
    ledger_strike_memory(memory);
    __real_free(memory);
}

int __wrap_close(int descriptor)
{
    ledger_strike_descriptor(descriptor);
    return __real_close(descriptor);
}
/* NOLINTEND(bugprone-reserved-identifier) */
