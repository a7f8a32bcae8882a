#include "runtime/stacks/loaded_modules.h"

#include "base/hash.h"
#include "base/macros.h"
#include "format/module_roles.h"
#include "runtime/runtime.h"
#include "runtime/stacks/memo.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>

struct search {
    uintptr_t address;
    bool is_past_loader; /* all that is listed before the loader came with the program, and stays */
    struct module found;
};

static void read_build_id(struct module *module, const ElfW(Phdr) * segment)
{
    size_t padding = segment->p_align == 8 ? 7 : 3;
    uintptr_t at = module->bias + segment->p_vaddr, end = at + segment->p_memsz;
    while (at + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const void *)at;
        uintptr_t contents = (at + sizeof *note + note->n_namesz + padding) & ~padding;
        at = (contents + note->n_descsz + padding) & ~padding;
        if (at <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
            !memcmp(note + 1, "GNU", sizeof "GNU")) {
            module->build_id = (const void *)contents;
            module->build_id_size = note->n_descsz;
        }
    }
}

static int match_module(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    struct module module = {.begin = UINTPTR_MAX, .bias = info->dlpi_addr, .path = info->dlpi_name};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD) {
            module.begin = LESSER(module.begin, module.bias + segment->p_vaddr);
            module.end = GREATER(module.end, module.bias + segment->p_vaddr + segment->p_memsz);
        }
    }
    if (!module.end || !module_holds(&module, search->address)) {
        search->is_past_loader |= module.bias == getauxval(AT_BASE) || !getauxval(AT_BASE);
        return 0;
    }
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            read_build_id(&module, segment);
        else if (segment->p_type == PT_GNU_EH_FRAME)
            module.unwind_index = (const void *)(module.bias + segment->p_vaddr);
    }
    module.may_be_replaced =
        search->is_past_loader && module_role_of(module.path) == MODULE_PROGRAM;
    search->found = module;
    return 1;
}

struct module module_find(uintptr_t address)
{
    struct search search = {address};
    dl_iterate_phdr(match_module, &search);
    return search.found;
}

static uint32_t name_of_path(const char *path)
{
    char whole[PATH_MAX];
    bool is_resolved = path[0] != '/' && realpath(path[0] ? path : "/proc/self/exe", whole);
    return gtrt_name(is_resolved ? whole : path);
}

uint32_t module_define(const struct module *module, uint64_t seed)
{
    uint64_t key = hash_mix(~seed, module->begin);
    uint32_t id = memo_find(key);
    if (id || !module->path)
        return id;
    const struct record *record =
        RECORD(native_module, .length = module->build_id_size, .path = name_of_path(module->path));
    const void *build_id = module->build_id ? module->build_id : "";
    return memo_keep(key, gtrt_define_bytes(record, build_id, module->build_id_size));
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *unloads)
{
    (void)size;
    *(uint32_t *)unloads = (uint32_t)info->dlpi_subs;
    return 1;
}

uint32_t modules_unloaded(void)
{
    uint32_t unloads = 0;
    dl_iterate_phdr(read_unloads, &unloads);
    return unloads;
}
