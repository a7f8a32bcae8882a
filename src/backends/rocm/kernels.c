#include "backends/rocm/kernels.h"

#include "backends/rocm/counter_choice.h"
#include "runtime/handle_map.h"

#include <stdlib.h>
#include <string.h>

struct kernel {
    uint32_t code, registers;
    /* Most kernels are launched in one shape, again and again. */
    struct rocm_shape last_shape;
    struct rocm_work last_work;
    char symbol[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gtrt_map kernels = {.limit = 1 << 20};

void rocm_kernel_add(uint64_t key, const char *symbol, size_t length, uint32_t code,
                     uint32_t registers)
{
    if (length > 3 && memcmp(symbol + length - 3, ".kd", 3) == 0)
        length -= 3;
    struct kernel *kernel = calloc(1, sizeof *kernel + length + 1);
    pthread_mutex_lock(&lock);
    free((void *)(uintptr_t)gtrt_map_remove(&kernels, key));
    if (kernel && gtrt_map_add(&kernels, key, (uintptr_t)kernel)) {
        kernel->code = code;
        kernel->registers = registers;
        memcpy(kernel->symbol, symbol, length);
    } else {
        free(kernel);
        gtrt_count("kernels whose names could not be kept", 1);
    }
    pthread_mutex_unlock(&lock);
}

void rocm_kernel_remove(uint64_t key)
{
    pthread_mutex_lock(&lock);
    free((void *)(uintptr_t)gtrt_map_remove(&kernels, key));
    pthread_mutex_unlock(&lock);
}

void rocm_kernels_clear(void)
{
    pthread_mutex_lock(&lock);
    gtrt_map_free_values(&kernels);
    pthread_mutex_unlock(&lock);
}

static uint32_t groups_along(const struct rocm_shape *shape, int axis)
{
    uint64_t group = shape->group[axis];
    return group ? (uint32_t)((shape->grid[axis] + group - 1) / group) : 0;
}

static uint32_t define_work(const struct rocm_shape *shape, uint32_t name, uint32_t code,
                            uint32_t registers)
{
    return gtrt_define(RECORD(work, .kind = OPERATION_KERNEL, .name = name, .code = code,
                              .grid_x = groups_along(shape, 0), .grid_y = groups_along(shape, 1),
                              .grid_z = groups_along(shape, 2), .block_x = shape->group[0],
                              .block_y = shape->group[1], .block_z = shape->group[2],
                              .registers = registers, .shared_bytes = shape->group_bytes,
                              .local_bytes = shape->private_bytes));
}

/* Field by field: a shape has just been written so, and a wider read would stall on that. */
static bool is_same_shape(const struct rocm_shape *a, const struct rocm_shape *b)
{
    for (int axis = 0; axis < 3; axis++)
        if (a->grid[axis] != b->grid[axis] || a->group[axis] != b->group[axis])
            return false;
    return a->private_bytes == b->private_bytes && a->group_bytes == b->group_bytes;
}

static struct rocm_work work_of(struct kernel *kernel, const struct rocm_shape *shape)
{
    struct rocm_work *work = &kernel->last_work;
    if (!work->name)
        *work =
            (struct rocm_work){0, gtrt_name(kernel->symbol), counters_match_kernel(kernel->symbol)};
    if (!work->id || !is_same_shape(shape, &kernel->last_shape)) {
        work->id = define_work(shape, work->name, kernel->code, kernel->registers);
        kernel->last_shape = *shape;
    }
    return *work;
}

struct rocm_work rocm_kernel_work(uint64_t key, const struct rocm_shape *shape)
{
    pthread_mutex_lock(&lock);
    struct kernel *kernel = gtrt_map_find_pointer(&kernels, key);
    struct rocm_work work = kernel ? work_of(kernel, shape) : (struct rocm_work){0};
    pthread_mutex_unlock(&lock);
    if (!kernel) {
        work.name = GTRT_NAME("(unknown kernel)");
        work.id = define_work(shape, work.name, 0, 0);
        work.may_be_counted = counters_match_kernel("");
    }
    return work;
}
