/* Checks what tape_index.h and levels.h promise, whatever the file holds. */
#ifndef GPUTAPE_TESTS_FUZZ_INDEX_CHECKS_H
#define GPUTAPE_TESTS_FUZZ_INDEX_CHECKS_H

#include "fuzz.h"

/* Returns how many segments lack an index block. */
size_t check_index(const char *path, unsigned shift);

#endif
