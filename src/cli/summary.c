#include "cli/summary.h"

#include "cli/command.h"
#include "cli/tapes.h"
#include "report/overview.h"
#include "report/report.h"

static void print_summary(const struct reading *reading, const struct selection *selection,
                          struct terminal terminal)
{
    struct buffer command = {0};
    report_command_append(&command, selection);
    fputc('\n', terminal.stream);
    overview_print(reading, terminal,
                   &(struct overview_style){"gputape: ", buffer_text(&command), true});
    VECTOR_FREE(&command);
}

int report_summary(const char *tape, FILE *stream)
{
    struct selection selection = {0};
    struct reading reading = {0};
    struct error error;
    VECTOR_PUSH(&selection.paths, tape);
    overview_add_views(&reading);
    bool read =
        selection_read(&selection, &reading, &(struct analysis_options){.in_job = true}, &error);

    /* Standard error is not buffered, and the recorders of many ranks may share it. */
    struct terminal terminal = terminal_of(stream);
    char *text = NULL;
    size_t size = 0;
    if (read && (terminal.stream = open_memstream(&text, &size))) {
        print_summary(&reading, &selection, terminal);
        fclose(terminal.stream);
        fwrite(text, 1, size, stream);
        free(text);
    }
    reading_free(&reading);
    selection_free(&selection);
    return read ? 0 : command_fail(EXIT_BAD_INPUT, "%s", error.text);
}
