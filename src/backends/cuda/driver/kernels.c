#include "kernels.h"

#include "runtime/handle_map.h"

#include <stdio.h>

uint32_t kernel_next_build(uint32_t name, uint32_t group)
{
    static struct gtrt_map counts = {.limit = 1 << 16};
    uint64_t key = (uint64_t)group << 32 | name, count = gtrt_map_find(&counts, key) + 1;
    if (!gtrt_map_put(&counts, key, count, NULL) || count == 1)
        return 0;
    char text[32];
    snprintf(text, sizeof text, "build %u", (unsigned)count);
    return gtrt_name(text);
}

uint32_t copy_name(bool from_device, bool to_device, bool between_devices)
{
    if (between_devices)
        return GTRT_NAME("Memcpy PtoP");
    if (from_device)
        return to_device ? GTRT_NAME("Memcpy DtoD") : GTRT_NAME("Memcpy DtoH");
    return to_device ? GTRT_NAME("Memcpy HtoD") : GTRT_NAME("Memcpy HtoH");
}

uint32_t graph_name(uint32_t number)
{
    char name[32];
    snprintf(name, sizeof name, "Graph %u", number);
    return gtrt_name(name);
}
