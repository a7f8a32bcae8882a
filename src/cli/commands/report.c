#include "cli/command.h"
#include "cli/page.h"
#include "cli/reading.h"
#include "print/table_print.h"

#include <errno.h>
#include <string.h>

enum {
    VIEW = SELECTION_OPTION_COUNT,
    JSON,
    HTML,
    FORCE,
    STRICT,
    TOP,
    BY,
    BOTTOM_UP,
    KEEP_NUMBERS,
    OWN,
    STEP,
    LIST_VIEWS,
};

static const struct option_spec specs[] = {
    SELECTION_OPTIONS,
    [VIEW] = {"view", "NAME,...", "show these views, or 'all'"},
    [JSON] = {"json", NULL, "print one object, with a key for each view"},
    [HTML] = {"html", "FILE", "write every view as one page, to open or to send"},
    [FORCE] = {"force", NULL, "let the page replace a file that is no page"},
    [STRICT] = {"strict", NULL, "exit with 1 if the run failed, or anything is lost or invalid"},
    [TOP] = {"top", "N", "show this many rows of each table, or 'all'"},
    [BY] = {"by", "scope|stack", "what the tree follows"},
    [BOTTOM_UP] = {"bottom-up", NULL, "start the tree from the operations"},
    [KEEP_NUMBERS] = {"keep-numbers", NULL, "do not fold 'step 1', 'step 2' ... into 'step N'"},
    [OWN] = {"own", "PACKAGE,...", "count these packages or folders as your own code"},
    [STEP] = {"step", "NAME", "the scope that is one step"},
    [LIST_VIEWS] = {"list-views", NULL, "print the views' names"},
};

struct report {
    struct selection selection;
    struct reading reading;
    struct analysis_options options;
    struct buffer own;
    const char *page_path;
    size_t row_limit;
    bool json, strict, force, answered;
};

static void print_views(bool with_summaries)
{
    const struct view **ordered = views_in_order();
    for (const struct view **view = ordered; *view; view++)
        if (with_summaries)
            printf("  %c %-10s %s\n", (*view)->presence == VIEW_ON_REQUEST ? ' ' : '*',
                   (*view)->name, (*view)->summary);
        else
            puts((*view)->name);
    free(ordered);
}

static void print_help(void)
{
    puts("Usage: gputape report TAPE... [OPTION...]\n\n"
         "Says where the GPU's time went. Each TAPE is a tape, another profiler's trace or a\n"
         "folder of them, and all are merged.\n");
    option_print_help(stdout, specs, COUNT_OF(specs));
    puts("\nViews (* by default):");
    print_views(true);
}

static bool take(struct report *report, int option, const char *value, struct error *error)
{
    switch (option) {
    case OPTION_ERROR:
        return false;
    case OPTION_HELP:
        print_help();
        return report->answered = true;
    case LIST_VIEWS:
        print_views(false);
        return report->answered = true;
    case VIEW:
        return reading_add_views(&report->reading, value, error);
    case JSON:
        return report->json = true;
    case HTML:
        report->page_path = value;
        return true;
    case FORCE:
        return report->force = true;
    case STRICT:
        return report->strict = true;
    case TOP:
        return parse_row_limit(value, &report->row_limit, error);
    case BY:
        report->options.by_stack = strcmp(value, "stack") == 0;
        return report->options.by_stack || strcmp(value, "scope") == 0 ||
               error_set(error, "--by takes 'scope' or 'stack', not '%s'", value);
    case BOTTOM_UP:
        return report->options.bottom_up = true;
    case KEEP_NUMBERS:
        return report->options.keep_numbers = true;
    case OWN:
        buffer_printf(&report->own, "%s%s", report->own.count ? "," : "", value);
        report->options.own = buffer_text(&report->own);
        return true;
    case STEP:
        report->options.step = value;
        return true;
    default:
        return selection_take(&report->selection, option, value, error);
    }
}

static void write_notes(struct json_writer *json, const char *view, const struct table *table)
{
    for (size_t i = 0; i < table->notes.count; i++) {
        const struct table_note *note = &table->notes.items[i];
        json_begin_object(json);
        json_text(json_key(json, "view"), view);
        json_text(json_key(json, "level"), note->level == NOTE_WARNING ? "warning" : "info");
        json_text(json_key(json, "text"), note->text);
        json_end_object(json);
    }
    for (size_t i = 0; i < table->nested.count; i++)
        write_notes(json, view, table->nested.items[i]);
}

static void print_json(struct reading *reading)
{
    struct json_writer json = {.stream = stdout, .line_depth = 2};
    json_begin_object(&json);
    VECTOR_EACH (result, &reading->results)
        table_write_json(result->table, json_key(&json, result->view->name));
    json_begin_array(json_key(&json, "notes"));
    if (!reading_table(reading, "health"))
        write_notes(&json, "health", reading->doubts);
    VECTOR_EACH (result, &reading->results)
        write_notes(&json, result->view->name, result->table);
    json_end_array(&json);
    json_end_object(&json);
}

static void print_text(struct report *report)
{
    struct terminal terminal = terminal_of(stdout);
    const char *separator = "";
    bool has_work = timeline_health(report->reading.timeline)->operations;
    terminal.row_limit = report->row_limit;
    VECTOR_EACH (result, &report->reading.results) {
        bool expected = result->asked_for || (result->view->presence == VIEW_ALWAYS && has_work);
        if (!expected && !result->table->rows.count)
            continue;
        fputs(separator, stdout);
        separator = "\n";
        reading_print(result, &terminal);
    }
}

/* Views that leave out health must not pass a lossy tape off as a whole one. */
static int judge(struct report *report)
{
    if (!reading_table(&report->reading, "health"))
        print_warnings(report->reading.doubts);
    const struct health *health = timeline_health(report->reading.timeline);
    return report->strict && !health_is_whole(health) ? fail_strictly(health) : 0;
}

static int make_report(struct report *report, char **arguments)
{
    struct option_reader reader = {"report", arguments, specs, COUNT_OF(specs)};
    struct error error;
    const char *value;
    for (int option; (option = option_next(&reader, &value, &error)) != OPTION_END;) {
        if (!take(report, option, value, &error))
            return command_fail(EXIT_BAD_INPUT, "%s", error.text);
        if (report->answered)
            return 0;
    }
    if (report->page_path && (report->json || report->reading.results.count))
        return command_fail(EXIT_BAD_INPUT,
                            "--html has every view, so it goes with neither --json nor --view");
    if (report->page_path)
        return page_save(&report->selection, &report->options, report->page_path, report->strict,
                         report->force);
    if (!report->reading.results.count) {
        reading_add_views(&report->reading, "default", &error);
        if (report->options.step)
            reading_add_views(&report->reading, "steps", &error);
    }
    if (!reading_run(&report->reading, &report->selection, &report->options, &error))
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    if (report->json)
        print_json(&report->reading);
    else
        print_text(report);
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_BAD_INPUT, "cannot write the report: %s", strerror(errno));
    return judge(report);
}

static int run(int argc, char **argv)
{
    (void)argc;
    struct report report = {0};
    int status = make_report(&report, argv + 1);
    reading_free(&report.reading);
    selection_free(&report.selection);
    VECTOR_FREE(&report.own);
    return status;
}

const struct command command_report = {"report", "say where the GPU's time went", run};
