/* Dispatches and copies, which arrive in buffers on a thread of the SDK's. */
#include "backends/rocprofiler/recent.h"
#include "backends/rocprofiler/services.h"
#include "runtime/in_flight.h"

static sdk_buffer buffer;

static void report(const struct sdk_record *record, struct operation_record operation)
{
    operation.launch = external_launch(record->external_id);
    if (operation.queue)
        rocm_report(operation, (struct rocm_interval){record->start_ns, record->end_ns});
    else
        gtrt_lose("operations of an unknown device", 1);
    gtrt_in_flight_remove(external_ticket(record->external_id), 1);
}

void operations_report_dispatch(const struct sdk_dispatch_record *record, uint32_t flags)
{
    const struct sdk_dispatch_info *info = &record->info;
    struct agent *agent = agent_of(info->agent);
    recent_end(info->id);
    report(&record->common, (struct operation_record){
                                .work = rocm_kernel_work(info->kernel, &info->shape).id,
                                .queue = agent ? rocm_queue_id(&agent->device, info->queue) : 0,
                                .flags = flags});
}

static void report_copy(const struct sdk_copy_record *record)
{
    struct agent *from = agent_of(record->from), *to = agent_of(record->to);
    struct rocm_copy copy = {0};
    if (from && to)
        copy = rocm_copy_describe(&from->device, &to->device);
    report(&record->common, (struct operation_record){
                                .work = copy.work, .queue = copy.queue, .bytes = record->bytes});
}

static void take_record(const struct sdk_header *header)
{
    const struct sdk_record *record = header->payload;
    bool is_copy = header->kind == SDK_RECORD_COPY;
    if (header->category != SDK_CATEGORY_TRACING || !record ||
        (!is_copy && header->kind != SDK_RECORD_DISPATCH))
        return;
    if (record->size <
        (is_copy ? sizeof(struct sdk_copy_record) : sizeof(struct sdk_dispatch_record)))
        gtrt_lose("records of rocprofiler-sdk that were too short", 1);
    else if (record->external_id && is_copy)
        report_copy(header->payload);
    else if (record->external_id && !counters_join(header->payload))
        operations_report_dispatch(header->payload, 0);
}

static void on_buffer(sdk_context context, sdk_buffer full, const struct sdk_header *const *headers,
                      size_t count, void *unused, uint64_t dropped)
{
    static uint64_t dropped_before;
    (void)context, (void)full, (void)unused;
    if (!sdk_is_active)
        return;
    for (size_t i = 0; i < count; i++)
        take_record(headers[i]);
    if (dropped > dropped_before) {
        gtrt_lose("records that rocprofiler-sdk dropped", dropped - dropped_before);
        dropped_before = dropped;
    }
}

sdk_status operations_configure(sdk_context context)
{
    sdk_status status = sdk_open_buffer(context, on_buffer, &buffer);
    if (status == SDK_OK)
        status =
            sdk.configure_buffer_tracing_service(context, SDK_RECORD_DISPATCH, NULL, 0, buffer);
    if (status == SDK_OK)
        status = sdk.configure_buffer_tracing_service(context, SDK_RECORD_COPY, NULL, 0, buffer);
    return status;
}

void operations_flush(void)
{
    sdk.flush_buffer(buffer);
}
