#include "backends/cuda/cupti/counters/code.h"

#include "backends/cuda/cupti/counters/source_files.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    KEPT_BYTES_LIMIT = 256 << 20,
    /* Larger code objects are libraries of many kernels, and would swell the tape. */
    REPORTED_OBJECT_LIMIT = 2 << 20,
    REPORTED_BYTES_LIMIT = 32 << 20,
    PIECE_BYTES = 32 << 10,
    CACHED_PLACES = 1 << 16,
};

struct code_object {
    struct code_object *older;
    uint64_t crc;
    size_t size;
    bool has_lines, reported;
    _Alignas(16) char bytes[];
};

struct cached_place {
    uint64_t key;
    uint32_t function, code, line;
};

/* Samples of a module may come after it is unloaded, so nothing is freed. */
static struct code_object *_Atomic newest;
static _Atomic size_t kept_bytes;
static size_t reported_bytes;
static struct cached_place *places;
static uint32_t places_generation;

static struct code_object *find_object(uint64_t crc)
{
    struct code_object *object = newest;
    while (object && object->crc != crc)
        object = object->older;
    return object;
}

void code_keep(const void *cubin, size_t size)
{
    static const char line_section[] = ".debug_line";
    if (!profiler.has_pc_sampling || !cubin)
        return;
    bool has_lines = memmem(cubin, size, line_section, strlen(line_section));
    PC_PARAMETERS(CUpti_GetCubinCrc, summed, .cubinSize = size, .cubin = cubin);
    if ((!has_lines && size > REPORTED_OBJECT_LIMIT) ||
        profiler.cuptiGetCubinCrc(&summed) != CUPTI_SUCCESS || find_object(summed.cubinCrc))
        return;
    struct code_object *object =
        kept_bytes + size <= KEPT_BYTES_LIMIT ? malloc(sizeof *object + size) : NULL;
    if (!object) {
        gtrt_count("code objects too many to keep, whose PC samples have no lines", 1);
        return;
    }
    kept_bytes += size;
    *object = (struct code_object){newest, summed.cubinCrc, size, has_lines};
    memcpy(object->bytes, cubin, size);
    while (!atomic_compare_exchange_weak(&newest, &object->older, object))
        continue;
}

static void report_object(struct code_object *object, uint32_t code)
{
    if (object->reported || object->size > REPORTED_OBJECT_LIMIT ||
        reported_bytes + object->size > REPORTED_BYTES_LIMIT)
        return;
    object->reported = true;
    reported_bytes += object->size;
    for (size_t offset = 0; offset < object->size; offset += PIECE_BYTES) {
        uint32_t bytes =
            gtrt_name_sized(object->bytes + offset, LESSER(object->size - offset, PIECE_BYTES));
        gtrt_report(RECORD(code_piece, .code = code, .time = gtrt_now(), .bytes = bytes,
                           .offset = (uint32_t)offset, .size = (uint32_t)object->size));
    }
}

static uint32_t find_line(const struct code_object *object, const CUpti_PCSamplingPCData *place,
                          uint32_t function)
{
    PC_PARAMETERS(CUpti_GetSassToSourceCorrelation, found, .cubin = object->bytes,
                  .functionName = place->functionName, .cubinSize = object->size,
                  .pcOffset = place->pcOffset);
    if (!object->has_lines || !place->functionName ||
        profiler.cuptiGetSassToSourceCorrelation(&found) != CUPTI_SUCCESS)
        return 0;
    uint32_t line = 0;
    if (found.fileName && found.lineNumber) {
        char path[PATH_MAX];
        bool in_folder = *found.fileName != '/' && found.dirName && *found.dirName;
        snprintf(path, sizeof path, "%s%s%s", in_folder ? found.dirName : "", in_folder ? "/" : "",
                 found.fileName);
        uint32_t source = source_files_line(path, found.lineNumber);
        line = gtrt_define(RECORD(frame, .function = function, .file = gtrt_name(path),
                                  .line = found.lineNumber, .source = source));
    }
    PROFILER_END_FIRST_AT_EXIT();
    free(found.fileName);
    free(found.dirName);
    return line;
}

static struct cached_place look_up(const CUpti_PCSamplingPCData *place, uint64_t key)
{
    char label[32];
    snprintf(label, sizeof label, "cubin %016" PRIx64, place->cubinCrc);
    struct cached_place found = {key, gtrt_name(place->functionName), gtrt_name(label), 0};
    struct code_object *object = find_object(place->cubinCrc);
    if (object) {
        report_object(object, found.code);
        found.line = find_line(object, place, found.function);
    }
    return found;
}

void code_forget_reported(void)
{
    for (struct code_object *object = newest; object; object = object->older)
        object->reported = false;
    reported_bytes = 0;
    source_files_forget();
    free(places);
    places = NULL;
}

void code_locate(const CUpti_PCSamplingPCData *place, struct pc_sample_record *sample)
{
    if (places_generation != gtrt_generation())
        code_forget_reported();
    places_generation = gtrt_generation();
    if (!places)
        places = calloc(CACHED_PLACES, sizeof *places);

    uint64_t key = hash_mix(hash_mix(place->cubinCrc, place->functionIndex), place->pcOffset);
    struct cached_place uncached = {0}, *known = places ? &places[key % CACHED_PLACES] : &uncached;
    if (known->key != key || !known->code)
        *known = look_up(place, key);
    sample->function = known->function;
    sample->code = known->code;
    sample->line = known->line;
    sample->offset = place->pcOffset;
}
