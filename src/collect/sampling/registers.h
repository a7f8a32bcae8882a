/* The registers that unwinding needs, and their numbers on each processor. */
#ifndef GPUTAPE_COLLECT_SAMPLING_REGISTERS_H
#define GPUTAPE_COLLECT_SAMPLING_REGISTERS_H

#include <stdint.h>

/* Each is 0 where it is not known. `link` is the return address, on processors that keep it so. */
struct registers {
    uint64_t frame_pointer, link, stack_pointer, instruction;
};

/* The kernel gives the registers of a mask in the order of its bits, which is the struct's. */
#ifdef __aarch64__
enum { DWARF_FRAME_POINTER = 29, DWARF_STACK_POINTER = 31, HAS_LINK_REGISTER = 1 };
#define PERF_REGISTER_MASK (UINT64_C(15) << 29)
#else
enum { DWARF_FRAME_POINTER = 6, DWARF_STACK_POINTER = 7, HAS_LINK_REGISTER = 0 };
#define PERF_REGISTER_MASK (UINT64_C(7) << 6)
#endif

#endif
