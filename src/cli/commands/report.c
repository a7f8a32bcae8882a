#include "report/report.h"
#include "cli/command.h"
#include "cli/page.h"
#include "cli/tapes.h"

#include <errno.h>
#include <string.h>

static void gather_options(struct option_specs *specs)
{
    for (size_t i = 0; i < report_option_count; i++)
        VECTOR_PUSH(specs, report_options[i]);
}

static void append_views(struct buffer *lines)
{
    const struct view **ordered = views_in_order();
    for (const struct view **view = ordered; *view; view++)
        buffer_printf(lines, "  %c %-10s %s\n", (*view)->presence == VIEW_ON_REQUEST ? ' ' : '*',
                      (*view)->name, (*view)->summary);
    free(ordered);
}

static int print_view_names(void)
{
    const struct view **ordered = views_in_order();
    for (const struct view **view = ordered; *view; view++)
        puts((*view)->name);
    free(ordered);
    return 0;
}

static int print_report(struct report *report)
{
    struct error error;
    if (!selection_read(&report->selection, &report->reading, &report->options, &error))
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    report_print(report, stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_BAD_INPUT, "cannot write the report: %s", strerror(errno));
    if (report_untold_doubts(report))
        print_warnings(report_untold_doubts(report));
    if (report->strict && !passes_strictly(timeline_health(report->reading.timeline), &error))
        return command_fail(EXIT_FINDING, "%s", error.text);
    return 0;
}

static int make_report(struct report *report, char **arguments)
{
    struct error error;
    if (!report_take_arguments(report, arguments, &error))
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    if (report->wants_help)
        return COMMAND_WANTS_HELP;
    if (report->wants_view_names)
        return print_view_names();
    if (report->page_path)
        return page_save(&report->selection, &report->options, report->page_path, report->strict,
                         report->force);
    return print_report(report);
}

static int run(int argc, char **argv)
{
    (void)argc;
    struct report report = {0};
    int status = make_report(&report, argv + 1);
    report_free(&report);
    return status;
}

const struct command command_report = {
    .name = "report",
    .summary = "say where the GPU's time went",
    .usage = "TAPE... [OPTION...]",
    .description =
        "Says what limits the program, where its time went and what to change. Each TAPE is a\n"
        "tape, another profiler's trace or a folder of them, and all are merged.",
    .gather_options = gather_options,
    .list_title = "Views (* with --full or --json):",
    .append_list = append_views,
    .run = run,
};
