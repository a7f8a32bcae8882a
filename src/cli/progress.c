#include "cli/progress.h"

#include "base/clock.h"
#include "print/terminal.h"

#include <unistd.h>

#define FIRST_DRAW_NS (500 * MILLISECOND_NS)
#define REDRAW_NS (100 * MILLISECOND_NS)

void progress_draw(struct progress *progress, double share)
{
    enum { BAR_WIDTH = 20 };
    int64_t now_ns = clock_monotonic_ns();
    if (!progress->next_draw_ns) {
        bool in_front = tcgetpgrp(STDERR_FILENO) == getpgrp();
        progress->next_draw_ns = in_front ? now_ns + FIRST_DRAW_NS : INT64_MAX;
    }
    if (now_ns < progress->next_draw_ns)
        return;
    progress->next_draw_ns = now_ns + REDRAW_NS;
    progress->drawn = true;
    bool unicode = terminal_of(stderr).unicode;
    struct buffer bar = {0};
    for (int i = 0; i < BAR_WIDTH; i++) {
        bool done = i < share * BAR_WIDTH;
        buffer_append_text(&bar, unicode ? (done ? "\u2588" : "\u2591") : (done ? "#" : "."));
    }
    fprintf(stderr, "\rReading %s %3.0f%%", buffer_text(&bar), share * 100);
    VECTOR_FREE(&bar);
}

void progress_end(struct progress *progress)
{
    if (progress->drawn)
        fprintf(stderr, "\r%34s\r", "");
    progress->drawn = false;
}
