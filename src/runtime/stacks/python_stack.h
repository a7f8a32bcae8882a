/* Reads Python stacks without the GIL. Nothing here allocates or touches a reference count. */
#ifndef GPUTAPE_RUNTIME_STACKS_PYTHON_STACK_H
#define GPUTAPE_RUNTIME_STACKS_PYTHON_STACK_H

#include "runtime/stacks/interpreter.h"

/* The calling thread's frames under the stack `base`, or `base` if it has none. */
uint32_t python_stack_own(const struct interpreter *python, uintptr_t thread_state,
                          uint32_t generation, uint32_t base);

/* The functions below read other threads, which may change or end meanwhile. They change errno. */

/* Calls back with each thread of the main interpreter. */
void python_visit_threads(const struct interpreter *python,
                          void (*visit)(uintptr_t thread_state, uint32_t tid, void *context),
                          void *context);

/* The stack from which a thread started a backward pass, if one of its innermost `reach` frames
 * did, or else 0. */
uint32_t python_stack_of_backward(const struct interpreter *python, uintptr_t thread_state,
                                  unsigned reach);

#endif
