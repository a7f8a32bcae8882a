/* The few findings with the most time at stake, each with its evidence, line and remedy. */
#include "analysis/own_code.h"
#include "analysis/provenance.h"
#include "analysis/waste.h"
#include "print/short_name.h"
#include "print/table_print.h"
#include "print/units.h"

#include <string.h>

enum { MOST_FINDINGS = 5 };
/* What happens less often than this at one place is an accident, not a habit. */
enum { LEAST_REPEATS = 3 };

static const struct rule {
    const char *kind, *title;
    double least_share;
    int64_t least_count;
    const char *torch_remedy;
    const char *remedy;
} rules[FAULT_COUNT] = {
    [FAULT_STARVED] = {"starved", "The GPU is starved of work", 0.05, LEAST_REPEATS,
                       "Do this work ahead, in other processes or threads (a DataLoader with more "
                       "num_workers), make it faster, or move it to the GPU.",
                       "Do this work ahead, on other threads, make it faster, or queue more GPU "
                       "work before it."},
    [FAULT_WAIT] = {"wait_in_loop", "A wait inside a loop drains the queue", 0.05, 5,
                    "Keep values on the GPU and read them once, after the loop or every so many "
                    "steps. .item(), .cpu(), print() and 'if tensor' all wait.",
                    "Queue the next work before waiting, and read results once, after the loop or "
                    "an iteration late."},
    [FAULT_LAUNCH_BOUND] = {"launch_bound", "Launching takes longer than small kernels run", 0.10,
                            30,
                            "Replay these launches as a CUDA graph, fuse them (torch.compile, "
                            "mode='reduce-overhead' does both), or use larger batches.",
                            "Fuse these kernels, give each more work, or record them once and "
                            "replay them as a graph or command buffer."},
    [FAULT_PAGEABLE] = {"pageable_copies", "Copies use pageable memory", 0.05, LEAST_REPEATS,
                        "Pin the host's memory (pin_memory=True) and copy with non_blocking=True, "
                        "so that copies are faster and can overlap other work.",
                        "Allocate the host's buffers as pinned memory and copy asynchronously, so "
                        "that copies are faster and can overlap other work."},
    [FAULT_TINY_COPIES] = {"tiny_copies", "Many copies are tiny", 0.05, 30,
                           "Stack the values and copy them once, or make them on the GPU with "
                           "device=. Copy from pinned memory with non_blocking=True.",
                           "Gather the values and copy them once, without blocking, or keep them "
                           "on the device."},
    [FAULT_ALLOCATION] = {"allocation", "Memory is allocated in the steady state", 0.05,
                          LEAST_REPEATS,
                          "Do not call empty_cache() in the loop, and keep shapes steady or set "
                          "expandable_segments:True, so that the allocator can reuse its blocks.",
                          "Allocate these buffers once and reuse them, or take them from a pool."},
    [FAULT_COMMUNICATION] = {"communication", "Communication is not overlapped", 0.05,
                             LEAST_REPEATS,
                             "Start it earlier and compute meanwhile (async_op=True, bucket sizes, "
                             "prefetching). The ranks view shows whether it waits for a late rank.",
                             "Start it earlier, without blocking, and compute meanwhile. The ranks "
                             "view shows whether it waits for a late rank."},
    [FAULT_COMPILATION] = {"compilation", "Code is compiled in the steady state", 0.05,
                           LEAST_REPEATS,
                           "Pad to a few shapes or mark them dynamic, and warm up with each. "
                           "TORCH_LOGS=recompiles says what changed.",
                           "Build these kernels or pipelines once, ahead of time, and keep them."},
    [FAULT_GARBAGE_COLLECTION] = {"garbage_collection", "Garbage collection stalls the launches",
                                  0.03, LEAST_REPEATS, NULL,
                                  "Call gc.freeze() after start-up, or raise gc.set_threshold(), "
                                  "or collect by hand while the GPU has work queued."},
};

struct finding {
    enum fault fault;
    struct amounts sum;
    size_t place_count;
    const struct waste_place *main, *next;
};

enum { KIND, TITLE, STAKE, SHARE, COUNT, LINE, FUNCTION, SOURCE, SCOPE, EVIDENCE, REMEDY };

static const struct column columns[] = {
    [KIND] = {"kind", NULL, COLUMN_TEXT},
    [TITLE] = {"title", "finding", COLUMN_TEXT},
    [STAKE] = {"at_stake_ns", "at stake", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [COUNT] = {"count", NULL, COLUMN_COUNT},
    [LINE] = {"line", "line", COLUMN_PATH},
    [FUNCTION] = {"function", NULL, COLUMN_KERNEL},
    [SOURCE] = {"source", NULL, COLUMN_TEXT},
    [SCOPE] = {"scope", NULL, COLUMN_SCOPE},
    [EVIDENCE] = {"evidence", "evidence", COLUMN_TEXT},
    [REMEDY] = {"remedy", "remedy", COLUMN_TEXT},
};

static int64_t stake_of(struct amounts amounts)
{
    return amounts.ns - amounts.tracing_ns;
}

/* A step has many places that communicate, launch or copy, so there a short run shows the habit in
 * their sum. */
static bool is_habit(const struct waste_place *place)
{
    bool spread = place->fault == FAULT_COMMUNICATION || place->fault == FAULT_LAUNCH_BOUND ||
                  place->fault == FAULT_TINY_COPIES;
    return spread ? place->steady.count || place->steady.ns : place->steady.count >= LEAST_REPEATS;
}

static void gather(struct finding *finding, const struct waste_place *place)
{
    amounts_add(&finding->sum, place->steady);
    finding->place_count++;
    if (!finding->main || stake_of(place->steady) > stake_of(finding->main->steady)) {
        finding->next = finding->main;
        finding->main = place;
    } else if (!finding->next || stake_of(place->steady) > stake_of(finding->next->steady)) {
        finding->next = place;
    }
}

static void append_place(struct buffer *text, const struct frame *frame)
{
    struct buffer place = {0};
    frame_append_place(&place, frame);
    short_path_append(text, buffer_text(&place), place.count, 0, SIZE_MAX);
    VECTOR_FREE(&place);
}

static void describe_meanwhile(struct buffer *text, const struct waste_place *place)
{
    if (place->fault != FAULT_WAIT || place->sampled_count * 2 < place->steady.count ||
        place->sampled_frame == place->frame)
        return;
    buffer_append_text(text, " The host then ran ");
    append_place(text, place->sampled_frame);
    buffer_append_text(text, ", which could have overlapped the GPU's work.");
}

static void describe_starving(struct buffer *text, const struct finding *finding, const char *count,
                              const char *each)
{
    buffer_printf(text, "%s times, nothing was launched for %s on average", count, each);
    int64_t running_ns = finding->main->steady.extra;
    if (running_ns)
        buffer_printf(text, ", while the host was mostly %s",
                      running_ns > 0 ? "computing" : "blocked");
    if (finding->main->frame && !finding->main->sampled_frame)
        buffer_append_text(text, "; this line made the next launch");
    buffer_append_text(text, ".");
}

static void describe_fault(struct buffer *text, const struct finding *finding)
{
    const struct amounts *sum = &finding->sum;
    struct number_text count = count_text(sum->count), each = duration_text(sum->ns / sum->count);
    struct number_text size = bytes_text((double)sum->extra / (double)sum->count);
    if (finding->fault == FAULT_STARVED)
        describe_starving(text, finding, count.text, each.text);
    else if (finding->fault == FAULT_LAUNCH_BOUND)
        buffer_printf(text, "%s kernels of %s on average each came after a gap of %s.", count.text,
                      duration_text(sum->extra / sum->count).text, each.text);
    else if (finding->fault == FAULT_PAGEABLE || finding->fault == FAULT_TINY_COPIES)
        buffer_printf(text, "%s copies of %s on average each kept the GPU from other work for %s.",
                      count.text, size.text, each.text);
    else if (finding->fault == FAULT_COMMUNICATION)
        buffer_printf(text, "In %s exchanges, the GPU computed nothing for %s on average.",
                      count.text, each.text);
    else
        buffer_printf(text, "%s times, it left the GPU idle for %s on average.", count.text,
                      each.text);
}

static void describe_spread(struct buffer *text, const struct finding *finding)
{
    double share = (double)stake_of(finding->main->steady) / (double)stake_of(finding->sum);
    if (!finding->next || share > 0.9 || !(finding->main->frame || finding->main->path))
        return;
    buffer_printf(text, " %.0f%% of that is here", share * 100);
    if (finding->next->frame && finding->place_count == 2) {
        buffer_append_text(text, ", and the rest at ");
        append_place(text, finding->next->frame);
    } else {
        buffer_printf(text, ", and the rest in %zu other place%s", finding->place_count - 1,
                      plural(finding->place_count - 1));
    }
    buffer_append_text(text, ".");
}

static void add_row(struct table *table, const struct finding *finding, const struct waste *waste,
                    bool torch)
{
    const struct rule *rule = &rules[finding->fault];
    const struct waste_place *place = finding->main;
    struct row *row = table_add_row(table);
    struct buffer evidence = {0};
    describe_fault(&evidence, finding);
    describe_spread(&evidence, finding);
    describe_meanwhile(&evidence, place);
    row_set_text(row, KIND, rule->kind);
    row_set_text(row, TITLE, rule->title);
    row_set_integer(row, STAKE, stake_of(finding->sum));
    row_set_ratio(row, SHARE, (double)stake_of(finding->sum), (double)waste->steady_ns);
    row_set_integer(row, COUNT, finding->sum.count);
    row_set_place(row, LINE, place->frame);
    row_set_name(row, FUNCTION, place->frame ? place->frame->function : NULL);
    row_set_source(row, SOURCE, place->frame);
    row_set_scope_path(row, SCOPE, place->path);
    row_set_text(row, EVIDENCE, buffer_text(&evidence));
    row_set_text(row, REMEDY, torch && rule->torch_remedy ? rule->torch_remedy : rule->remedy);
    VECTOR_FREE(&evidence);
}

static void note_set_apart(struct table *table, const struct waste *waste)
{
    struct buffer text = {0};
    buffer_printf(&text, "Shares are of the steady state: %s from %s on. Set apart: start-up %s",
                  duration_text(waste->steady_ns).text, time_text(waste->steady_from_ns).text,
                  duration_text(waste->startup_ns).text);
    if (waste->no_requests_ns)
        buffer_printf(&text, ", no requests %s", duration_text(waste->no_requests_ns).text);
    if (waste->tracing_ns)
        buffer_printf(&text, ", tracing's own cost about %s",
                      duration_text(waste->tracing_ns).text);
    table_add_note(table, NOTE_INFO, "%s.", buffer_text(&text));
    VECTOR_FREE(&text);
}

static const struct name *imported_from(const struct timeline *timeline)
{
    return timeline_property(timeline, "imported_from");
}

static bool uses_torch(const struct timeline *timeline)
{
    for (size_t i = 0; i < timeline_input_count(timeline); i++) {
        const struct name *profiler =
            property_find(timeline_input(timeline, i)->properties, "imported_from");
        if (profiler && strstr(profiler->text, "torch"))
            return true;
    }
    return timeline_uses_package(timeline, "torch");
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    struct waste *waste = state;
    struct table *table = table_new("Advice", columns, COUNT_OF(columns));
    if (analysis->options.matched || waste->steady_ns <= 0) {
        table_add_note(
            table, NOTE_INFO, "%s",
            analysis->options.matched
                ? "None with --match, which makes the other operations look like idle time."
                : "None: no GPU work repeats. Record a run of several steps.");
        return table;
    }
    struct finding findings[FAULT_COUNT] = {0};
    VECTOR_EACH (place, &waste->places)
        if (is_habit(*place))
            gather(&findings[(*place)->fault], *place);
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
        struct finding *finding = &findings[fault];
        finding->fault = fault;
        if (finding->sum.count >= rules[fault].least_count &&
            (double)stake_of(finding->sum) >= rules[fault].least_share * (double)waste->steady_ns)
            add_row(table, finding, waste, uses_torch(analysis->timeline));
    }
    table_sort(table, STAKE);
    table->rows.count = LESSER(table->rows.count, MOST_FINDINGS);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO,
                       "None: no known fault costs much here. Look to the kernels themselves.");
    if (table->rows.count && !timeline_count(analysis->timeline, FIELD_STACK) &&
        !imported_from(analysis->timeline))
        table_add_note(table, NOTE_INFO, "To see the lines, record with --stacks native.");
    note_set_apart(table, waste);
    return table;
}

enum { INDENT = 5 };

static void print_where(const struct row *row, const struct terminal *terminal)
{
    const struct cell *cells = row->cells;
    struct buffer text = {0};
    if (!cells[LINE].set && !cells[SCOPE].set)
        return;
    size_t room = terminal->width - INDENT;
    terminal_pad(terminal, INDENT);
    if (cells[LINE].set)
        short_path_append(&text, cells[LINE].text, cells[LINE].length, 0, room);
    else
        cell_append_text(&text, &cells[SCOPE], COLUMN_SCOPE, room);
    size_t used = terminal_print(terminal, STYLE_ACCENT, "%s", buffer_text(&text));
    text.count = 0;
    if (cells[FUNCTION].length) {
        buffer_append_text(&text, " in ");
        cell_append_text(&text, &cells[FUNCTION], COLUMN_KERNEL, room / 2);
    }
    if (cells[SOURCE].set) {
        buffer_append_text(&text, ": ");
        cell_append_text(&text, &cells[SOURCE], COLUMN_TEXT, room);
    }
    const char *rest = buffer_text(&text);
    terminal_print(terminal, STYLE_PLAIN, "%.*s",
                   (int)text_prefix_size(rest, room - LESSER(used, room)), rest);
    fputc('\n', terminal->stream);
    VECTOR_FREE(&text);
}

static void print(const struct table *table, const struct terminal *terminal)
{
    terminal_print(terminal, STYLE_TITLE, "%s", table->title);
    fputc('\n', terminal->stream);
    for (size_t i = 0; i < table->rows.count && (!terminal->row_limit || i < terminal->row_limit);
         i++) {
        const struct row *row = table->rows.items[i];
        char *heading = text_format("%s: %s at stake (%s)", row->cells[TITLE].text,
                                    duration_text(row->cells[STAKE].integer).text,
                                    share_text(row->cells[SHARE].real).text);
        terminal_print(terminal, STYLE_PLAIN, "  %zu. ", i + 1);
        terminal_print_wrapped(terminal, STYLE_WARNING, INDENT, heading);
        free(heading);
        print_where(row, terminal);
        terminal_pad(terminal, INDENT);
        terminal_print_wrapped(terminal, STYLE_FAINT, INDENT, row->cells[EVIDENCE].text);
        terminal_pad(terminal, INDENT);
        terminal_print_wrapped(terminal, STYLE_PLAIN, INDENT, row->cells[REMEDY].text);
    }
    table_print_notes(table, terminal);
}

const struct view view_advice = {
    .name = "advice",
    .summary = "what to fix first, with its line and a remedy",
    .order = 100,
    .presence = VIEW_ALWAYS,
    .fold = &waste_fold,
    .table = make_table,
    .print = print,
};
