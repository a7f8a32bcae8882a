#include "work.h"

#include "base/hash.h"
#include "runtime/handle_map.h"

enum { MOST_FUNCTIONS = 1 << 18 };

/* Each function's `code`, plus one. */
static struct gtrt_map functions = {.limit = MOST_FUNCTIONS};

void kernels_forget(void)
{
    light.code_epoch++;
}

static uint32_t attribute_of(CUfunction function, CUfunction_attribute attribute)
{
    int value = 0;
    cuda.cuFuncGetAttribute(&value, attribute, function);
    return (uint32_t)value;
}

/* A handle that is used again for the same name is taken for the same code. */
static uint32_t build_of(CUfunction function, uint32_t name, const struct context *context)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    uint32_t group = context ? (uint32_t)context->number + 1 : 1;
    uint64_t key = hash_mix(hash_mix(group, name), (uintptr_t)function);
    pthread_mutex_lock(&lock);
    uint64_t known = gtrt_map_find(&functions, key);
    if (!known && gtrt_map_add(&functions, key, 1))
        gtrt_map_put(&functions, key, known = kernel_next_build(name, group) + UINT64_C(1), NULL);
    pthread_mutex_unlock(&lock);
    return known ? (uint32_t)(known - 1) : 0;
}

uint32_t kernel_work(const struct kernel_launch *launch, const struct context *context)
{
    /* The runtime passes a library's kernel where a function is expected. */
    CUfunction function = launch->function;
    const char *text = NULL;
    if (function && cuda.cuFuncGetName(&text, function) != CUDA_SUCCESS &&
        (cuda.cuKernelGetName(&text, (CUkernel)function) != CUDA_SUCCESS ||
         cuda.cuKernelGetFunction(&function, (CUkernel)launch->function) != CUDA_SUCCESS))
        function = NULL;
    uint32_t name = gtrt_name(text ? text : "unnamed kernel");
    if (!function)
        return gtrt_define(KERNEL_WORK(launch, .name = name, .shared_bytes = launch->shared_bytes));
    uint32_t static_bytes = attribute_of(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    return gtrt_define(
        KERNEL_WORK(launch, .name = name, .code = build_of(function, name, context),
                    .registers = attribute_of(function, CU_FUNC_ATTRIBUTE_NUM_REGS),
                    .shared_bytes = static_bytes + launch->shared_bytes,
                    .local_bytes = attribute_of(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)));
}

static enum memory_kind memory_at(uint64_t address, const struct context *context)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0, is_managed = 0, ordinal = 0;
    if (cuda.cuPointerGetAttributes(COUNT_OF(asked), asked,
                                    (void *[]){&type, &is_managed, &ordinal},
                                    address) != CUDA_SUCCESS)
        return MEMORY_UNKNOWN;
    if (is_managed)
        return MEMORY_MANAGED;
    if (type == CU_MEMORYTYPE_DEVICE)
        return context && ordinal != context->ordinal ? MEMORY_PEER : MEMORY_DEVICE;
    return type == CU_MEMORYTYPE_HOST ? MEMORY_PINNED : MEMORY_PAGEABLE;
}

static enum memory_kind memory_described(CUmemorytype type, const void *host, CUdeviceptr device,
                                         const struct context *context)
{
    if (type == CU_MEMORYTYPE_ARRAY)
        return MEMORY_DEVICE;
    return memory_at(type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device, context);
}

/* Both sorts of description have these members, though each in another place. */
#define TRANSFER_OF(copy, depth, context)                                                          \
    (struct transfer)                                                                              \
    {                                                                                              \
        (copy)->WidthInBytes *(copy)->Height *(depth),                                             \
            memory_described((copy)->srcMemoryType, (copy)->srcHost, (copy)->srcDevice, context),  \
            memory_described((copy)->dstMemoryType, (copy)->dstHost, (copy)->dstDevice, context)   \
    }

struct transfer transfer_of_copy(const CUDA_MEMCPY3D *copy, const struct context *context)
{
    return TRANSFER_OF(copy, copy->Depth, context);
}

/* Its arguments are the destinations, the sources, the sizes and their number. */
static struct transfer transfer_of_batch(const uint64_t *words, const struct context *context)
{
    const uint64_t *destinations = (void *)words[0], *sources = (void *)words[1];
    const size_t *sizes = (void *)words[2];
    struct transfer transfer = {0};
    if (!destinations || !sources || !sizes || !words[3])
        return transfer;
    for (size_t i = 0; i < words[3]; i++)
        transfer.bytes += sizes[i];
    transfer.source = memory_at(sources[0], context);
    transfer.destination = memory_at(destinations[0], context);
    return transfer;
}

static enum memory_kind memory_of_argument(const struct driver_call *call, const uint64_t *words,
                                           const char letters[2], const struct context *context)
{
    int position = argument_position(call, letters[0]);
    if (position >= 0)
        return memory_at(words[position], context);
    return argument_position(call, letters[1]) >= 0 ? MEMORY_DEVICE : MEMORY_UNKNOWN;
}

struct transfer transfer_of_call(const struct driver_call *call, const uint64_t *words,
                                 const struct context *context)
{
    if (call->arguments[0] == 'm' && words[0])
        return TRANSFER_OF((const CUDA_MEMCPY2D *)words[0], 1, context);
    if (call->arguments[0] == 'M' && words[0])
        return transfer_of_copy((const CUDA_MEMCPY3D *)words[0], context);
    if (call->arguments[0] == 'b')
        return transfer_of_batch(words, context);
    return (struct transfer){argument_position(call, 'n') < 0 ? 0 : argument_bytes(call, words),
                             memory_of_argument(call, words, "rR", context),
                             memory_of_argument(call, words, "dD", context),
                             call->role == ROLE_FILL};
}

static bool is_on_host(enum memory_kind kind)
{
    return kind == MEMORY_PAGEABLE || kind == MEMORY_PINNED;
}

uint32_t transfer_work(const struct transfer *transfer)
{
    enum memory_kind source = transfer->source, destination = transfer->destination;
    bool from_device = !is_on_host(source), to_device = !is_on_host(destination);
    /* Another device's memory is a peer's only in a copy between devices. */
    bool between_devices =
        from_device && to_device && (source == MEMORY_PEER) != (destination == MEMORY_PEER);
    if (!between_devices) {
        source = source == MEMORY_PEER ? MEMORY_DEVICE : source;
        destination = destination == MEMORY_PEER ? MEMORY_DEVICE : destination;
    }
    uint32_t name = transfer->is_fill       ? GTRT_NAME("Memset")
                    : source && destination ? copy_name(from_device, to_device, between_devices)
                                            : GTRT_NAME("Memcpy");
    return gtrt_define(RECORD(work, .kind = transfer->is_fill ? OPERATION_FILL : OPERATION_COPY,
                              .name = name, .source = source, .destination = destination));
}
