/* Gives the calling thread's native stack, whose addresses the collector resolves. */
#ifndef GPUTAPE_RUNTIME_STACKS_NATIVE_STACK_H
#define GPUTAPE_RUNTIME_STACKS_NATIVE_STACK_H

#include <stdbool.h>
#include <stdint.h>

/* In each process image, by one thread at a time. `in_python` is any address in the interpreter's
 * own file, or 0. False on a processor whose stacks we cannot walk. */
bool native_stack_prepare(uintptr_t in_python);

/* With a Python stack, only the frames that it called are added to it. */
uint32_t native_stack_own(uint32_t generation, uint32_t python_stack);

#endif
