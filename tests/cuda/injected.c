/* Another tool that the driver is asked to load. */
#include <stdio.h>

__attribute__((visibility("default"))) int InitializeInjection(void);

int InitializeInjection(void)
{
    return puts("injected");
}
