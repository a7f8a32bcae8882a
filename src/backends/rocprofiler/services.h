/* The parts of the SDK route. Each `_configure` runs while the SDK initialises us. */
#ifndef GPUTAPE_BACKENDS_ROCPROFILER_SERVICES_H
#define GPUTAPE_BACKENDS_ROCPROFILER_SERVICES_H

#include "backends/rocprofiler/sdk.h"

/* ---- code.c ---- */

sdk_status code_configure(sdk_context context);
/* The name under which the tape knows a code object. */
uint32_t code_name(uint64_t code_id);

/* ---- markers.c ---- */

sdk_status markers_configure(sdk_context context);

/* ---- launches.c ---- */

sdk_status launches_configure(sdk_context context);
/* Counts the launches of kernels that the SDK saw no dispatch for. */
void launches_report_silent(void);

/* An external id holds a launch and its ticket. It is 0 for work that is not recorded. */
uint64_t external_launch(uint64_t external_id);
uint32_t external_ticket(uint64_t external_id);

/* ---- operations.c ---- */

sdk_status operations_configure(sdk_context context);
void operations_flush(void);
void operations_report_dispatch(const struct sdk_dispatch_record *record, uint32_t flags);

/* ---- counters.c ---- */

void counters_configure(sdk_context context);
/* True if it takes over the reporting, since counts belong to the dispatch. */
bool counters_join(const struct sdk_dispatch_record *record);
/* Reports, without counts, those that have waited for them too long, or at all. */
void counters_give_up(bool all);

/* ---- forked_exit.c ---- */

void forked_exit_guard(void);
/* The SDK is past its wait. */
void forked_exit_pass(void);

/* ---- shut_down.c ---- */

void shut_down_guard(void *hsa_tables);

/* ---- sampling.c ---- */

void sampling_configure(void);
void sampling_flush(void);
/* Whether a dispatch that is launched now is to be sampled. */
bool sampling_is_on(void);

#endif
