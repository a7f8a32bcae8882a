/* What the preloaded library calls in the back end. */
#ifndef GPUTAPE_BACKENDS_OPENCL_PRELOAD_LOADER_WATCH_H
#define GPUTAPE_BACKENDS_OPENCL_PRELOAD_LOADER_WATCH_H

/* The loader that holds the address `caller` is about to read a folder of .icd files. */
__attribute__((visibility("default"))) void gputape_opencl_vendors_listed(const char *folder,
                                                                          const void *caller);

#endif
