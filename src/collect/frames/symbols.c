#include "collect/frames/symbols.h"

#include "base/macros.h"
#include "base/map.h"
#include "base/vector.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DEPTH = 256 };

struct span {
    uint64_t begin, end;
    union {
        const char *function;
        Dwarf_Off entry;
    };
};

struct spans {
    struct span *items;
    size_t count, capacity;
};

struct symbols {
    Dwfl *session;
    Dwfl_Module *module;
    Dwarf *debug; /* or NULL */
    Dwarf_Addr debug_bias;
    /* libdw searches symbols one by one, and finds units only by a section that clang leaves out.
     */
    struct spans functions, units;
    /* A unit of C++ has a million entries, so those of its functions are listed at its first use.
     */
    struct map bodies_by_unit;
};

static int compare_spans(const void *a, const void *b)
{
    return COMPARE(((const struct span *)a)->begin, ((const struct span *)b)->begin);
}

static const struct span *find_span(const struct spans *spans, uint64_t address)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].begin <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < spans->items[low - 1].end ? &spans->items[low - 1] : NULL;
}

static void index_functions(struct symbols *symbols)
{
    int count = dwfl_module_getsymtab(symbols->module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(symbols->module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            VECTOR_PUSH(&symbols->functions,
                        (struct span){address, address + symbol.st_size, .function = name});
    }
    VECTOR_SORT(&symbols->functions, compare_spans);
}

static void add_spans_of(struct spans *spans, Dwarf_Die *entry)
{
    Dwarf_Addr base, begin, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &begin, &end)) > 0;)
        if (begin) /* code that the linker discarded is at 0 */
            VECTOR_PUSH(spans, (struct span){begin, end, .entry = dwarf_dieoffset(entry)});
}

static void index_units(struct symbols *symbols)
{
    Dwarf_Die unit;
    Dwarf_CU *at = NULL;
    symbols->debug = dwfl_module_getdwarf(symbols->module, &symbols->debug_bias);
    while (symbols->debug && !dwarf_get_units(symbols->debug, at, &at, NULL, NULL, &unit, NULL))
        add_spans_of(&symbols->units, &unit);
    VECTOR_SORT(&symbols->units, compare_spans);
}

/* A lambda's or a nested function's entry lies inside that of the function that declares it. */
static void index_bodies(struct spans *bodies, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die entry;
    if (depth > MAX_DEPTH || dwarf_child(parent, &entry))
        return;
    do {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram)
            add_spans_of(bodies, &entry);
        if (tag != DW_TAG_inlined_subroutine)
            index_bodies(bodies, &entry, depth + 1);
    } while (!dwarf_siblingof(&entry, &entry));
}

static const struct spans *bodies_of(struct symbols *symbols, Dwarf_Die *unit)
{
    struct spans *bodies = map_get(&symbols->bodies_by_unit, dwarf_dieoffset(unit));
    if (!bodies) {
        bodies = NEW(struct spans);
        index_bodies(bodies, unit, 0);
        VECTOR_SORT(bodies, compare_spans);
        map_put(&symbols->bodies_by_unit, dwarf_dieoffset(unit), bodies);
    }
    return bodies;
}

static int open_regular_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Looks by build id, then beside the file. libdw's standard search would also ask a debuginfod
 * server, while the recording waits. */
static int find_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum, char **found)
{
    int file = dwfl_build_id_find_debuginfo(module, data, name, base, path, link, checksum, found);
    const char *slash = path ? strrchr(path, '/') : NULL;
    if (file >= 0 || !link || !slash)
        return file;
    char *beside = text_format("%.*s/%s", (int)(slash - path), path, link);
    file = open_regular_file(beside);
    free(beside);
    return file;
}

static bool is_same_build(Dwfl_Module *module, const void *build_id, size_t size)
{
    const unsigned char *found;
    GElf_Addr address;
    return !size || (dwfl_module_build_id(module, &found, &address) == (int)size &&
                     !memcmp(found, build_id, size));
}

static struct symbols *open_file(const char *path, const void *build_id, size_t build_id_size)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    int file = open_regular_file(path);
    if (file < 0)
        return NULL;
    struct symbols *symbols = NEW(struct symbols);
    symbols->session = dwfl_begin(&callbacks);
    symbols->module = dwfl_report_elf(symbols->session, path, path, file, 0, true);
    if (!symbols->module)
        close(file);
    dwfl_report_end(symbols->session, NULL, NULL);
    if (!symbols->module || !is_same_build(symbols->module, build_id, build_id_size)) {
        symbols_close(symbols);
        return NULL;
    }
    index_functions(symbols);
    return symbols;
}

struct symbols *symbols_open(const char *path, const void *build_id, size_t build_id_size)
{
    struct symbols *symbols = open_file(path, build_id, build_id_size);
    if (symbols)
        index_units(symbols);
    return symbols;
}

struct symbols *symbols_open_functions(const char *path)
{
    return open_file(path, NULL, 0);
}

void symbols_close(struct symbols *symbols)
{
    if (!symbols)
        return;
    dwfl_end(symbols->session);
    VECTOR_FREE(&symbols->functions);
    VECTOR_FREE(&symbols->units);
    MAP_EACH (slot, &symbols->bodies_by_unit) {
        VECTOR_FREE((struct spans *)slot->value);
        free(slot->value);
    }
    map_free(&symbols->bodies_by_unit);
    free(symbols);
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? 0 : number;
}

struct resolution {
    Dwarf_Die unit;
    Dwarf_Addr address;
    struct code_place place; /* the file and line reached so far, going outwards */
    void (*found)(const struct code_place *place, void *context);
    void *context;
};

static void hand_on(struct resolution *resolution, const char *function)
{
    struct code_place place = resolution->place;
    const char *folder = text_attribute(&resolution->unit, DW_AT_comp_dir);
    char *whole = NULL;
    if (place.file && place.file[0] != '/' && folder && folder[0] == '/')
        place.file = whole = text_format("%s/%s", folder, place.file);
    char *plain = place.file && place.file[0] == '/' && strstr(place.file, "./")
                      ? realpath(place.file, NULL)
                      : NULL;
    place.file = plain ? plain : place.file;
    place.function = function;
    resolution->found(&place, resolution->context);
    free(plain);
    free(whole);
}

static void leave_inlined(struct resolution *resolution, Dwarf_Die *inlined)
{
    const char *mangled = text_attribute(inlined, DW_AT_linkage_name);
    hand_on(resolution, mangled ? mangled : text_attribute(inlined, DW_AT_name));
    Dwarf_Files *files;
    resolution->place.line = number_attribute(inlined, DW_AT_call_line);
    resolution->place.file =
        dwarf_getsrcfiles(&resolution->unit, &files, NULL)
            ? NULL
            : dwarf_filesrc(files, number_attribute(inlined, DW_AT_call_file), NULL, NULL);
}

/* Hands on the inlined functions below an entry that hold the address. */
static void search_children(struct resolution *resolution, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die entry;
    if (depth > MAX_DEPTH || dwarf_child(parent, &entry))
        return;
    while (dwarf_haspc(&entry, resolution->address) <= 0)
        if (dwarf_siblingof(&entry, &entry))
            return;
    search_children(resolution, &entry, depth + 1);
    if (dwarf_tag(&entry) == DW_TAG_inlined_subroutine)
        leave_inlined(resolution, &entry);
}

void symbols_resolve(struct symbols *symbols, uint64_t offset,
                     void (*found)(const struct code_place *place, void *context), void *context)
{
    const struct span *function = symbols ? find_span(&symbols->functions, offset) : NULL;
    const struct span *unit =
        symbols ? find_span(&symbols->units, offset - symbols->debug_bias) : NULL;
    const char *name = function ? function->function : NULL;
    struct resolution resolution = {.found = found, .context = context};
    if (!unit || !dwarf_offdie(symbols->debug, unit->entry, &resolution.unit)) {
        found(&(struct code_place){.function = name}, context);
        return;
    }
    resolution.address = offset - symbols->debug_bias;
    Dwarf_Line *row = dwarf_getsrc_die(&resolution.unit, resolution.address);
    int line;
    if (row && !dwarf_lineno(row, &line))
        resolution.place =
            (struct code_place){.file = dwarf_linesrc(row, NULL, NULL), .line = line};
    const struct span *body = find_span(bodies_of(symbols, &resolution.unit), resolution.address);
    Dwarf_Die entry;
    if (body && dwarf_offdie(symbols->debug, body->entry, &entry))
        search_children(&resolution, &entry, 0);
    hand_on(&resolution, name);
}
