#include "collect/sampling/prologue.h"

#include "base/macros.h"

#include <stdbool.h>
#include <string.h>

int64_t prologue_frame_bytes(const uint8_t *code, size_t size, int64_t saved_bytes)
{
#ifdef __x86_64__
    enum { LONGEST_PROLOGUE = 64, GUARD_PAGE = 4096 };
    static const uint8_t sets_frame_pointer[] = {0x48, 0x89, 0xe5}; /* mov %rsp, %rbp */
    static const uint8_t lowers_by_byte[] = {0x48, 0x83, 0xec};     /* sub $N, %rsp */
    static const uint8_t lowers_by_word[] = {0x48, 0x81, 0xec};
    size_t at = size;
    while (at >= 3 && memcmp(code + at - 3, sets_frame_pointer, 3) != 0)
        at--;
    if (at < 3)
        return -1;
    for (size_t end = LESSER(size, at + LONGEST_PROLOGUE); at + 4 <= end; at++) {
        uint32_t bytes = code[at + 3];
        bool is_long = at + 7 <= size && !memcmp(code + at, lowers_by_word, 3);
        if (is_long)
            memcpy(&bytes, code + at + 3, sizeof bytes);
        if (!is_long && memcmp(code + at, lowers_by_byte, 3) != 0)
            continue;
        saved_bytes += bytes;
        /* A guarded stack grows a page at a time. */
        if (bytes != GUARD_PAGE)
            break;
    }
    return saved_bytes;
#else
    (void)code, (void)size, (void)saved_bytes;
    return -1;
#endif
}
