#include "base/scratch_file.h"

#include "base/ledger.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int scratch_file_open(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/gputape-XXXXXX", scratch_folder());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return ledger_enter_descriptor(descriptor);
}
