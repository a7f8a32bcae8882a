/* Finds the CPython in this process, and where its objects keep what a stack needs. */
#ifndef GPUTAPE_RUNTIME_STACKS_INTERPRETER_H
#define GPUTAPE_RUNTIME_STACKS_INTERPRETER_H

#include "format/python_layout.h"

struct interpreter {
    struct python_layout layout;
    unsigned minor;
    uintptr_t code_type;
    /* None of these needs the GIL. */
    void *(*this_thread)(void);
    int (*is_finalizing)(void);
    void *(*main_interpreter)(void);
    void *(*first_thread)(void *interpreter);
};

enum interpreter_search { INTERPRETER_ABSENT, INTERPRETER_UNKNOWN, INTERPRETER_FOUND };

/* Puts the version into the tape, and a note if we cannot read its stacks. */
enum interpreter_search interpreter_find(struct interpreter *interpreter);

#endif
