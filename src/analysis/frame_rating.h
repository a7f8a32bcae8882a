/* What one frame says of itself: whose code it is, and whether it does more than pass a call on. */
#ifndef GPUTAPE_ANALYSIS_FRAME_RATING_H
#define GPUTAPE_ANALYSIS_FRAME_RATING_H

#include "timeline/model.h"

enum standing {
    STANDING_PROFILER,
    STANDING_FRAMEWORK, /* also generated code, and the language's own library */
    STANDING_LAUNCHER,  /* a package's command, or code with no file */
    STANDING_PACKAGE,   /* also a program or a library with no debug information */
    STANDING_USER,
};

enum worth {
    WORTH_WRAPPER,  /* its caller says more */
    WORTH_NAMELESS, /* only an address in a library */
    WORTH_PLAIN,
    WORTH_COUNT,
};

struct frame_rating {
    enum standing standing;
    enum worth worth;
    bool tells; /* what is computed, though it may be a framework's, as an optimiser does */
    bool binds; /* it is Python that calls a GPU API's C function */
};

struct frame_rating frame_rate(const struct frame *frame);

/* Whether one of the packages, folders or libraries in `own`, which commas divide, has it. */
bool frame_is_within(const struct frame *frame, const char *own);

#endif
