#include "cli/summary.h"

#include "base/shell.h"
#include "cli/command.h"
#include "cli/tapes.h"
#include "print/table_print.h"

#include <string.h>

static const struct {
    const char *view;
    size_t rows;
} sections[] = {{"unfinished", 4}, {"devices", 8}, {"estimates", 8}, {"totals", 8}, {"kernels", 8},
                {"frames", 3},     {"passes", 6},  {"copies", 3},    {"advice", 3}};

static void print_summary(struct reading *reading, const char *tape, struct terminal terminal)
{
    const struct table *health = reading_table(reading, "health");
    const struct row *facts = health->rows.items[0];
    bool has_work = row_find(facts, "operations")->integer || row_find(facts, "launches")->integer;
    fputc('\n', terminal.stream);
    size_t indent = terminal_print(&terminal, STYLE_TITLE, "gputape: ");
    terminal_print_wrapped(&terminal, STYLE_PLAIN, indent, row_find(facts, "summary")->text);
    table_print_notes(health, &terminal);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        const struct view_result *result = &reading->results.items[i];
        if (!result->table->rows.count)
            continue;
        terminal.row_limit = sections[i].rows;
        fputc('\n', terminal.stream);
        reading_print(result, &terminal);
    }
    struct buffer command = {0};
    char *path = text_format("%s%s", *tape == '-' ? "./" : "", tape);
    shell_append_word(&command, path);
    free(path);
    fputs(has_work ? "\nSee more with: " : "See the details with: ", terminal.stream);
    terminal_print(&terminal, STYLE_ACCENT, "gputape report %s", buffer_text(&command));
    fputc('\n', terminal.stream);
    VECTOR_FREE(&command);
}

int report_summary(const char *tape, FILE *stream)
{
    struct selection selection = {0};
    struct reading reading = {0};
    struct error error;
    VECTOR_PUSH(&selection.paths, tape);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        reading_add_views(&reading, sections[i].view, &error);
    reading_add_views(&reading, "health", &error);
    bool read =
        selection_read(&selection, &reading, &(struct analysis_options){.in_job = true}, &error);

    /* Standard error is not buffered, and the recorders of many ranks may share it. */
    struct terminal terminal = terminal_of(stream);
    char *text = NULL;
    size_t size = 0;
    terminal.brief = true;
    if (read && (terminal.stream = open_memstream(&text, &size))) {
        print_summary(&reading, tape, terminal);
        fclose(terminal.stream);
        fwrite(text, 1, size, stream);
        free(text);
    }
    reading_free(&reading);
    selection_free(&selection);
    return read ? 0 : command_fail(EXIT_BAD_INPUT, "%s", error.text);
}
