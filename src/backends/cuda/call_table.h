/* The driver's calls that we watch, by callback id. The CUDA runtime works through them too. Each
 * watched call costs the program time, so there are no queries among them. */
#ifndef GPUTAPE_BACKENDS_CUDA_CALL_TABLE_H
#define GPUTAPE_BACKENDS_CUDA_CALL_TABLE_H

#include "runtime/runtime.h"

enum { CALL_TABLE_SIZE = 1024 };

enum call_role {
    ROLE_UNWATCHED,
    ROLE_RECORDED,
    ROLE_STREAM_DESTROY,
    /* These are watched also while paused. */
    ROLE_INSTANTIATE,
    ROLE_UPDATE,
    ROLE_MAKES_STREAMS,
    ROLE_PROFILER_START,
    ROLE_PROFILER_STOP,
};

enum stream_source { STREAM_NONE, STREAM_DEFAULT, STREAM_ARGUMENT, STREAM_CONFIGURATION };

struct call_entry {
    struct gtrt_literal name; /* with no text, the call is not recorded */
    uint8_t role;             /* enum call_role */
    uint8_t kind;             /* enum call_kind */
    uint8_t flags;            /* enum call_flag */
    uint8_t stream_source;    /* enum stream_source */
    bool per_thread;          /* stream 0 is the thread's own */
    bool dispatches;          /* it launches a kernel or a graph */
    bool one_operation;       /* else a launch may yield several */
    /* Offsets into the arguments. With a size of 0 there is no work; an offset of 0 is no size. */
    uint8_t stream_at, size_at;
};

extern struct call_entry call_table[CALL_TABLE_SIZE];

#endif
