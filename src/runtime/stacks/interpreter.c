#include "runtime/stacks/interpreter.h"

#include "base/macros.h"
#include "runtime/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Checks the layout against what the type of code objects says of itself. */
static bool layout_fits(const struct python_layout *layout, uintptr_t code_type)
{
    enum { LARGEST_OBJECT_HEAD = 32, TYPE_WORD_BASIC_SIZE = 3 };
    if (layout->object_type > LARGEST_OBJECT_HEAD || layout->frame_owner >= FRAME_HEAD_BYTES)
        return false;
    const uintptr_t *type = (const uintptr_t *)(code_type + layout->object_type);
    return type[0] == (uintptr_t)dlsym(RTLD_DEFAULT, "PyType_Type") &&
           type[TYPE_WORD_BASIC_SIZE] == layout->code_bytecode &&
           layout->bytes_size == layout->object_type + sizeof(void *) &&
           layout->text_length == layout->bytes_size;
}

static bool describe(struct interpreter *python, unsigned minor)
{
    const char *finalizing = minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing";
    *python = (struct interpreter){
        .minor = minor,
        .code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type"),
        .this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState"),
        .is_finalizing = dlsym(RTLD_DEFAULT, finalizing),
        .main_interpreter = dlsym(RTLD_DEFAULT, "PyInterpreterState_Main"),
        .first_thread = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead"),
    };
    return python_layout_of(minor, dlsym(RTLD_DEFAULT, "_PyRuntime"), &python->layout) &&
           python->code_type && python->this_thread && python->is_finalizing &&
           python->main_interpreter && python->first_thread &&
           layout_fits(&python->layout, python->code_type);
}

/* We keep pointers into it, and a program that embeds Python may try to unload it. */
static void keep_loaded(void *in_python)
{
    Dl_info file;
    if (dladdr(in_python, &file) && strstr(file.dli_fname, "libpython"))
        dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

static enum interpreter_search refuse(const char *name, const char *version)
{
    gtrt_note(NOTE_WARNING,
              "%s%s is recorded without Python stacks, which need a 64-bit CPython 3.%d to 3.%d. "
              "Use one of those, or --stacks native.",
              name, version, PYTHON_OLDEST_MINOR, PYTHON_NEWEST_MINOR);
    return INTERPRETER_UNKNOWN;
}

enum interpreter_search interpreter_find(struct interpreter *interpreter)
{
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    if (!get_version) {
        bool pypy = dlsym(RTLD_DEFAULT, "PyPy_GetVersion");
        dlerror(); /* the program must not find our failure there */
        return pypy ? refuse("PyPy", "") : INTERPRETER_ABSENT;
    }
    char version[32] = "";
    unsigned minor = 0;
    sscanf(get_version(), "%31s", version);
    gtrt_property(GTRT_THIS_PROCESS, "python.version", "%s", version);
    bool readable = sscanf(version, "3.%u", &minor) == 1 && describe(interpreter, minor);
    if (readable)
        keep_loaded((void *)get_version);
    dlerror();
    return readable ? INTERPRETER_FOUND : refuse("Python ", version);
}
