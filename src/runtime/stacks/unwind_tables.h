/* Reads from a module's .eh_frame how to get from a frame to its caller's.
 *
 * It follows only the stack pointer, the frame pointer and the return address, which is all that
 * compilers use at a call, but for rare frames. For those it says that it does not know. */
#ifndef GPUTAPE_RUNTIME_STACKS_UNWIND_TABLES_H
#define GPUTAPE_RUNTIME_STACKS_UNWIND_TABLES_H

#include <stdint.h>

enum unwind_kind {
    UNWIND_UNKNOWN = 1,
    UNWIND_OUTERMOST,
    UNWIND_USUAL,
};

/* What an offset counts from. The top of a frame is its caller's stack pointer. */
enum unwind_base { BASE_NONE, BASE_TOP, BASE_STACK_POINTER, BASE_FRAME_POINTER };

enum { UNWIND_TOP_BITS = 25, UNWIND_SLOT_BITS = 14 };

/* Offsets are in words. It fits a memo's value, and is never 0. */
union unwind_rule {
    uint64_t bits;
    struct {
        uint64_t kind : 2;        /* enum unwind_kind */
        uint64_t top_base : 2;    /* enum unwind_base */
        uint64_t return_base : 2; /* of the slot that holds the return address */
        uint64_t frame_base : 2;  /* of the caller's frame pointer; none if this frame left it be */
        uint64_t top_is_stored : 1;   /* at that place, as in a frame that is realigned */
        uint64_t is_signal : 1;       /* the caller was interrupted, rather than making a call */
        uint64_t may_be_replaced : 1; /* left to whoever knows the module */
        int64_t top_offset : UNWIND_TOP_BITS;
        int64_t return_offset : UNWIND_SLOT_BITS;
        int64_t frame_offset : UNWIND_SLOT_BITS;
    };
};

/* `index` is the .eh_frame_hdr of the module that holds the address, or NULL. */
union unwind_rule unwind_rule_at(const void *index, uintptr_t address);

#endif
