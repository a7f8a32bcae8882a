/* Reads another process's CPython while it runs: its threads, their frames and the GIL. */
#ifndef GPUTAPE_COLLECT_SAMPLING_REMOTE_PYTHON_H
#define GPUTAPE_COLLECT_SAMPLING_REMOTE_PYTHON_H

#include "collect/sampling/binaries.h"
#include "collect/sampling/remote_memory.h"
#include "collect/sampling/stack_tree.h"
#include "format/python_layout.h"

struct remote_python {
    pid_t pid;
    const struct binary *binary; /* NULL until one that we can read is found */
    struct python_layout layout;
    unsigned minor;
    uint64_t runtime, code_type;
    uint64_t gil; /* its address, once the interpreter has made it */
};

bool remote_python_find(struct remote_python *python, pid_t pid,
                        const struct code_mappings *mappings);

/* Visits the thread states of the main interpreter, newest first. */
void remote_python_visit_threads(struct remote_python *python,
                                 void (*visit)(void *context, uint64_t state, uint32_t tid),
                                 void *context);

uint32_t remote_python_tid(const struct remote_python *python, uint64_t state);

struct gil_state {
    uint64_t last_holder; /* a thread state, or 0 */
    bool held;
};

struct gil_state remote_python_gil(const struct remote_python *python);

/* Whether a thread that waits on this futex waits for the GIL. */
bool remote_python_is_gil(const struct remote_python *python, uint64_t futex);

/* A thread's last stack, outermost first. Its codes need not be read again while they stay on it.
 */
struct python_frames {
    struct python_frame {
        uint64_t address, code, instruction;
        uint32_t bytecode_copy, node;
    } *items;
    size_t count, capacity;
};

/* What reading needs beside the process. Its vectors are the caller's to free. */
struct python_scratch {
    struct remote_windows windows;
    struct python_frames frames;
    struct buffer bytes;
};

enum python_reading {
    PYTHON_READ,    /* `frames` is the stack now, which may be empty */
    PYTHON_TORN,    /* it changed while it was read, and `frames` is as it was */
    PYTHON_NOT_ITS, /* the state has been freed, or is another thread's */
};

enum python_reading remote_python_read(const struct remote_python *python, uint64_t state,
                                       uint32_t tid, struct stack_tree *tree,
                                       struct python_frames *frames,
                                       struct python_scratch *scratch);

#endif
