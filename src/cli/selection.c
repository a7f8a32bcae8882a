#include "cli/selection.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "print/terminal.h"

#include <sys/resource.h>
#include <unistd.h>

#define FIRST_DRAW_NS (500 * MILLISECOND_NS)
#define REDRAW_NS (100 * MILLISECOND_NS)

bool selection_take(struct selection *selection, int option, const char *value, struct error *error)
{
    struct timeline_options *options = &selection->options;
    switch (option) {
    case SELECTION_FROM:
        return quantity_parse_duration(value, &options->from_ns, error);
    case SELECTION_TO:
        return quantity_parse_duration(value, &options->to_ns, error) &&
               (options->to_ns || error_set(error, "--to 0 would leave nothing to read"));
    case SELECTION_MATCH:
        options->match = value;
        return true;
    case SELECTION_REDACT:
        return options->redact = true;
    default:
        VECTOR_PUSH(&selection->paths, value);
        return true;
    }
}

void allow_many_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

struct timeline *selection_open(const struct selection *selection, struct error *error)
{
    const struct timeline_options *options = &selection->options;
    if (!selection->paths.count) {
        error_set(error, "name a tape, or a folder of tapes");
        return NULL;
    }
    if (options->to_ns && options->to_ns <= options->from_ns) {
        error_set(error, "--to must be later than --from");
        return NULL;
    }
    allow_many_open_files();
    return timeline_open(selection->paths.items, selection->paths.count, options, error);
}

void selection_free(struct selection *selection)
{
    VECTOR_FREE(&selection->paths);
}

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
