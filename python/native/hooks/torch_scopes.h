/* PyTorch's modules, operators, backward nodes and record_function ranges, as scopes. */
#ifndef GPUTAPE_PYTHON_TORCH_SCOPES_H
#define GPUTAPE_PYTHON_TORCH_SCOPES_H

#include <stdbool.h>
#include <stdint.h>

/* Starts or stops observing, on all threads. It needs torch_abi_open(). */
void torch_scopes_observe(bool on);

/* Meanwhile the calling thread does all the work for modules and operators, but records none. */
void torch_scopes_rehearse(bool on);

/* Returns whether a scope began, and so must end. None does if the innermost module has this name
 * already, as the one inside a compiled module has. */
bool torch_module_begin(uint32_t name);
void torch_module_end(void);

#endif
