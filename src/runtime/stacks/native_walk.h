/* Walks the calling thread's native frames, and notes every word of the stack that it went by.
 *
 * A walk depends on nothing but where it starts, those words and the code that is loaded. It reads
 * only pages that the kernel has let it read, so a broken frame ends a stack and not the program.
 * One thread walks at a time. */
#ifndef GPUTAPE_RUNTIME_STACKS_NATIVE_WALK_H
#define GPUTAPE_RUNTIME_STACKS_NATIVE_WALK_H

#include "format/vocabulary.h"
#include "runtime/stacks/loaded_modules.h"

#if defined(__x86_64__) || defined(__aarch64__)
#define CAN_WALK_NATIVE_STACKS true
#else
#define CAN_WALK_NATIVE_STACKS false
#endif

struct registers {
    uintptr_t instruction, stack_pointer, frame_pointer;
};

/* Those of the function that it is inlined in, which it gives a frame pointer. */
static inline __attribute__((always_inline)) struct registers registers_here(void)
{
    struct registers here = {.frame_pointer = (uintptr_t)__builtin_frame_address(0)};
#if defined(__x86_64__)
    __asm__ volatile("1: lea 1b(%%rip), %0; mov %%rsp, %1"
                     : "=r"(here.instruction), "=r"(here.stack_pointer)
                     : "r"(here.frame_pointer));
#elif defined(__aarch64__)
    __asm__ volatile("adr %0, .; mov %1, sp"
                     : "=r"(here.instruction), "=r"(here.stack_pointer)
                     : "r"(here.frame_pointer));
#endif
    return here;
}

struct stack_word {
    const uintptr_t *place;
    uintptr_t value;
};

/* Frames belong to other functions, which a sanitizer fences off. */
static inline __attribute__((no_sanitize("address", "thread"))) uintptr_t
stack_read(const uintptr_t *place)
{
    return *place;
}

enum walk_end { WALK_WHOLE, WALK_TOO_DEEP, WALK_LOST };

struct native_walk {
    enum walk_end end;
    bool may_be_replaced; /* some of its code */
    uint32_t depth, word_count;
    uintptr_t addresses[LIMIT_STACK_DEPTH]; /* each inside its call, innermost first */
    struct stack_word words[3 * (LIMIT_STACK_DEPTH + 1)];
};

/* The frame that `start` is of must still be there, and is left out. The walk ends before the first
 * frame of `last`. `seed` changes with the meaning of addresses. */
void native_walk(struct native_walk *walk, const struct registers *start, const struct module *last,
                 uint64_t seed);

#endif
