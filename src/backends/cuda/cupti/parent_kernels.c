#include "parent_kernels.h"

#include "runtime/handle_map.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { SECTION_CALL_GRAPH = SHT_LOPROC + 1, MOST_PARENTS = 4096 };

static struct gtrt_map parents = {.limit = MOST_PARENTS};
static atomic_bool has_parents;

struct bytes {
    const char *start;
    size_t size;
};

struct call_graph {
    struct bytes calls, symbols, names;
};

/* Symbols' positions. Further lists follow the calls, each led by a negative `callee`. */
struct call {
    uint32_t caller;
    int32_t callee;
};

static struct bytes part_of(struct bytes whole, uint64_t offset, uint64_t size)
{
    if (offset > whole.size || size > whole.size - offset)
        return (struct bytes){0};
    return (struct bytes){whole.start + offset, size};
}

/* A cubin need not be aligned. An item that is not there reads as zeroes. */
static bool read_item(struct bytes items, uint64_t position, void *item, size_t size)
{
    struct bytes found = part_of(items, position * size, size);
    memset(item, 0, size);
    return found.size && memcpy(item, found.start, size);
}

static struct call_graph call_graph_of(struct bytes cubin)
{
    Elf64_Ehdr head;
    read_item(cubin, 0, &head, sizeof head);
    if (memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 || head.e_ident[EI_CLASS] != ELFCLASS64)
        return (struct call_graph){0};
    struct bytes sections = part_of(cubin, head.e_shoff, head.e_shnum * sizeof(Elf64_Shdr));
    Elf64_Shdr calls, symbols, names;
    for (size_t i = 0; read_item(sections, i, &calls, sizeof calls); i++)
        if (calls.sh_type == SECTION_CALL_GRAPH)
            break;
    read_item(sections, calls.sh_link, &symbols, sizeof symbols);
    read_item(sections, symbols.sh_link, &names, sizeof names);
    return (struct call_graph){part_of(cubin, calls.sh_offset, calls.sh_size),
                               part_of(cubin, symbols.sh_offset, symbols.sh_size),
                               part_of(cubin, names.sh_offset, names.sh_size)};
}

static const char *symbol_name(const struct call_graph *graph, uint32_t position)
{
    Elf64_Sym symbol;
    read_item(graph->symbols, position, &symbol, sizeof symbol);
    struct bytes name = part_of(graph->names, symbol.st_name, graph->names.size - symbol.st_name);
    return name.size && memchr(name.start, 0, name.size) ? name.start : "";
}

/* The second is of CUDA's older kind of dynamic parallelism. */
static bool is_launch(const char *name)
{
    return strstr(name, "cnpv2LaunchDevice") || strstr(name, "cnpLaunchDevice");
}

/* Marks the callers of all that launches. Returns whether there were any new ones. */
static bool mark_callers(const struct call_graph *graph, bool *launches, size_t symbol_count)
{
    bool has_marked = false;
    struct call call;
    for (size_t i = 1; read_item(graph->calls, i, &call, sizeof call) && call.callee >= 0; i++) {
        if (call.caller >= symbol_count || (size_t)call.callee >= symbol_count ||
            launches[call.caller] ||
            !(launches[call.callee] || is_launch(symbol_name(graph, call.callee))))
            continue;
        gtrt_map_add(&parents, gtrt_name(symbol_name(graph, call.caller)), 1);
        has_parents = has_marked = launches[call.caller] = true;
    }
    return has_marked;
}

void parent_kernels_find(const void *cubin, size_t size)
{
    struct call_graph graph = call_graph_of((struct bytes){cubin, cubin ? size : 0});
    size_t symbol_count = graph.symbols.size / sizeof(Elf64_Sym);
    bool *launches = symbol_count ? calloc(symbol_count, sizeof *launches) : NULL;
    while (launches && mark_callers(&graph, launches, symbol_count))
        continue;
    free(launches);
}

bool kernel_is_parent(uint32_t name)
{
    return atomic_load_explicit(&has_parents, memory_order_relaxed) && name &&
           gtrt_map_find(&parents, name);
}
