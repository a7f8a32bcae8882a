#include "switching.h"

#include "base/clock.h"
#include "buffers.h"
#include "calls.h"
#include "format/cuda_entry_points.h"
#include "runtime/runtime.h"
#include "sharing.h"

#include <string.h>

enum { FIRST_SWITCHABLE_VERSION = 130001 };

/* How long after a pause polls come quickly, since every record made meanwhile is wasted. */
#define PAUSE_HASTE_NS (200 * MILLISECOND_NS)

static struct {
    bool on, outlast_pause;
    int64_t paused_time, haste_until_ns;
} records;

static bool wants_whole_graphs(void)
{
    const char *graphs = gtrt_setting(CUDA_GRAPHS_VARIABLE);
    return graphs && strcmp(graphs, "whole") == 0;
}

static void switch_records(bool on)
{
    CUptiResult result = sharing_set_activities(on, wants_whole_graphs());
    records.on = on;
    records.outlast_pause = false;
    if (result != CUPTI_SUCCESS)
        gtrt_note(NOTE_WARNING, "%s refuses to trace CUDA: %s. " CUDA_LIBRARY_REMEDY, cupti.path,
                  cupti_result_text(result));
}

/* CUPTI makes records for longer than we record launches, at both ends. */
void switching_resume(void)
{
    switch_records(true);
    sharing_add_callbacks(true);
    calls_set_recording(true);
}

void switching_pause(void)
{
    calls_set_recording(false);
    if (cupti.api_version < FIRST_SWITCHABLE_VERSION) {
        switch_records(true);
        sharing_add_callbacks(true);
        gtrt_note(NOTE_INFO, "Before 13.0.1, CUPTI cannot be switched safely while a program runs, "
                             "so CUDA costs nearly as much in a pause.");
    } else if (records.on && sharing_has_graphs()) {
        records.outlast_pause = true;
        records.paused_time = gtrt_now();
        records.haste_until_ns = clock_monotonic_ns() + PAUSE_HASTE_NS;
    } else {
        switch_records(false);
    }
}

void switching_poll(void)
{
    if (!records.outlast_pause)
        return;
    if (buffers_have_reported(records.paused_time))
        switch_records(false);
    else if (clock_monotonic_ns() < records.haste_until_ns)
        gtrt_poll_soon();
}
