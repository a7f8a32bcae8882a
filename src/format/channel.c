#include "format/channel.h"

#include "base/hash.h"

uint64_t channel_layout_version(void)
{
    enum { REVISION = 2 }; /* of the rules in channel.h and requests.h */
    uint64_t version = hash_mix(REVISION, sizeof(struct channel) * CHUNK_BYTES);
    for (unsigned kind = 0; kind < RECORD_KINDS; kind++) {
        const struct record_layout *layout = record_layout(kind);
        for (unsigned i = 0; layout && i < layout->field_count; i++)
            version = hash_bytes(hash_mix(version, kind << 8 | layout->fields[i].type),
                                 layout->fields[i].name, strlen(layout->fields[i].name));
    }
    return version;
}
