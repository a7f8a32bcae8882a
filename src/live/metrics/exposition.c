#include "live/metrics/exposition.h"

#include "analysis/busy.h"
#include "print/short_name.h"
#include "print/terminal.h"

#include <inttypes.h>
#include <string.h>

/* A kernel gets a series, for good, when it has this share of the time since the last writing. */
#define LEAST_SHARE 0.005
enum { MOST_KERNEL_SERIES = 100, MOST_DEVICES = 64, LABEL_WIDTH = 120 };

static const int64_t step_bounds_ms[] = {1,   2,    5,    10,   20,    50,    100,  200,
                                         500, 1000, 2000, 5000, 10000, 30000, 60000};

static void append_label_value(struct buffer *text, const struct name *name)
{
    struct buffer brief = {0};
    short_name_append(&brief, name->text, name->length, LABEL_WIDTH);
    size_t size = text_prefix_size(buffer_text(&brief), LABEL_WIDTH);
    for (size_t i = 0; i < size; i++) {
        if (brief.items[i] == '"' || brief.items[i] == '\\')
            buffer_append_text(text, "\\");
        buffer_append(text, &brief.items[i], 1);
    }
    VECTOR_FREE(&brief);
}

static void begin_metric(struct buffer *text, const char *name, const char *type, const char *help)
{
    buffer_printf(text, "# HELP gputape_%s %s\n# TYPE gputape_%s %s\n", name, help, name, type);
}

static void append_seconds(struct buffer *text, int64_t ns)
{
    buffer_printf(text, " %" PRId64 ".%09" PRId64 "\n", ns / SECOND_NS, ns % SECOND_NS);
}

static void write_devices(const struct run_totals *reading, struct buffer *text)
{
    enum { BUSY, OPERATIONS, MEMORY, METRICS };
    static const char *const metrics[METRICS][3] = {
        {"device_busy_seconds_total", "counter", "Time in which the device ran any operation."},
        {"device_operations_total", "counter", "Operations that the device ran."},
        {"device_memory_bytes", "gauge", "Device memory allocated while recording, and not freed."},
    };
    for (int metric = 0; metric < METRICS; metric++) {
        begin_metric(text, metrics[metric][0], metrics[metric][1], metrics[metric][2]);
        for (size_t i = 0; i < reading->devices.count && i <= MOST_DEVICES; i++) {
            const struct device_totals *device = &reading->devices.items[i];
            if (!device->device)
                continue;
            buffer_printf(text, "gputape_%s{device=\"%" PRId64 "\",name=\"", metrics[metric][0],
                          device_id(device->device));
            append_label_value(text, device->device->name);
            buffer_append_text(text, "\"}");
            if (metric == BUSY)
                append_seconds(text, device->busy_ns);
            else
                buffer_printf(text, " %" PRId64 "\n",
                              metric == MEMORY ? device->memory_bytes : device->operations);
        }
    }
}

/* Names that shorten to the same label share a series. */
static size_t series_for(struct exposition *exposition, const struct name *name)
{
    struct buffer label = {0};
    append_label_value(&label, name);
    struct dictionary_entry *entry =
        dictionary_enter(&exposition->series_by_label, buffer_text(&label), label.count);
    VECTOR_FREE(&label);
    if (!entry->value && entry->size &&
        strcmp(entry->key, exposition->series.items[0].label) != 0) {
        entry->value = (void *)(uintptr_t)exposition->series.count;
        VECTOR_PUSH(&exposition->series, (struct kernel_series){entry->key});
    }
    return (uintptr_t)entry->value;
}

/* Only what is new goes to a series, so that none ever falls when a kernel gets its own. */
static void update_kernels(struct exposition *exposition, const struct run_totals *reading)
{
    double new_ns = 0;
    if (!exposition->series.count)
        VECTOR_PUSH(&exposition->series, (struct kernel_series){"(other)"});
    for (size_t i = 0; i < reading->kernels.count; i++)
        new_ns += (double)(reading->kernels.items[i].total_ns -
                           VECTOR_AT(&exposition->kernels, i)->total_ns);
    for (size_t i = 0; i < reading->kernels.count; i++) {
        const struct kernel_totals *now = &reading->kernels.items[i];
        struct exposed_kernel *known = &exposition->kernels.items[i];
        int64_t added_ns = now->total_ns - known->total_ns;
        if (!known->series && exposition->series.count <= MOST_KERNEL_SERIES &&
            (double)added_ns > LEAST_SHARE * new_ns)
            known->series = series_for(exposition, now->name);
        struct kernel_series *series = &exposition->series.items[known->series];
        series->total_ns = sum_bounded(series->total_ns, added_ns);
        series->count += now->count - known->count;
        *known = (struct exposed_kernel){known->series, now->count, now->total_ns};
    }
}

static void write_kernels(struct exposition *exposition, struct buffer *text)
{
    begin_metric(text, "kernel_seconds_total", "counter", "Time that a kernel, pass or graph ran.");
    VECTOR_EACH (series, &exposition->series) {
        buffer_printf(text, "gputape_kernel_seconds_total{kernel=\"%s\"}", series->label);
        append_seconds(text, series->total_ns);
    }
    begin_metric(text, "kernel_runs_total", "counter", "Times that a kernel, pass or graph ran.");
    VECTOR_EACH (series, &exposition->series)
        buffer_printf(text, "gputape_kernel_runs_total{kernel=\"%s\"} %" PRId64 "\n", series->label,
                      series->count);
}

static void write_steps(const struct histogram *steps, struct buffer *text)
{
    uint64_t count = 0;
    uint32_t bucket = 0;
    begin_metric(text, "step_seconds", "histogram", "Time a step, after the warm-up.");
    for (size_t i = 0; i < COUNT_OF(step_bounds_ms); i++) {
        while (bucket < steps->bucket_count &&
               histogram_bucket_start(steps->first_bucket + bucket) <=
                   step_bounds_ms[i] * MILLISECOND_NS)
            count += steps->buckets[bucket++];
        buffer_printf(text, "gputape_step_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                      (double)step_bounds_ms[i] / 1000, count);
    }
    buffer_printf(text, "gputape_step_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", steps->count);
    buffer_append_text(text, "gputape_step_seconds_sum");
    append_seconds(text, steps->total);
    buffer_printf(text, "gputape_step_seconds_count %" PRIu64 "\n", steps->count);
}

static void write_health(const struct health *health, struct buffer *text)
{
    const struct {
        const char *name, *help;
        uint64_t value;
    } counters[] = {
        {"launches_total", "Launches recorded.", health->launches},
        {"unfinished_launches_total", "Launches whose work never reported back.",
         health->unfinished},
        {"dropped_records_total", "Records known to be lost.", health->dropped},
        {"invalid_operations_total", "Operations with unusable times.", health->invalid},
    };
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        begin_metric(text, counters[i].name, "counter", counters[i].help);
        buffer_printf(text, "gputape_%s %" PRIu64 "\n", counters[i].name, counters[i].value);
    }
}

/* What the counters leave out. */
static void write_coverage(const struct run_totals *reading, struct buffer *text)
{
    begin_metric(text, "in_flight_seconds", "gauge", "Age of the oldest work not yet counted.");
    buffer_append_text(text, "gputape_in_flight_seconds");
    append_seconds(text, reading->in_flight_ns);
    begin_metric(text, "sample_ratio", "gauge", "Share of the time that the counters cover.");
    buffer_printf(text, "gputape_sample_ratio %g\n", reading->sample);
}

void exposition_write(struct exposition *exposition, const struct run_totals *reading,
                      struct buffer *text)
{
    update_kernels(exposition, reading);
    write_devices(reading, text);
    write_kernels(exposition, text);
    write_steps(&reading->steps, text);
    write_health(&reading->health, text);
    write_coverage(reading, text);
}

void exposition_free(struct exposition *exposition)
{
    VECTOR_FREE(&exposition->series);
    VECTOR_FREE(&exposition->kernels);
    dictionary_free(&exposition->series_by_label);
}
