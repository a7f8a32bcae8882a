/* odd_frames: launches twice from each place whose callers are hard or impossible to find. */
#include "opencl/kernels.h"

#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define APART __attribute__((noinline))

enum { STACK_BYTES = 256 << 10, PAGE_BYTES = 4096 };

static APART void launch(void)
{
    kernels_launch("fast", 0);
}

/* Nothing above it can be read. */
static char *map_stack(void)
{
    char *stack = mmap(NULL, STACK_BYTES + PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + STACK_BYTES, PAGE_BYTES, PROT_NONE);
    return stack;
}

static void handle(int number)
{
    (void)number;
    launch();
}

static APART void in_handler(void)
{
    sigaltstack(&(stack_t){.ss_sp = map_stack(), .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static APART void in_coroutine(void)
{
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = map_stack(), .ss_size = STACK_BYTES};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, launch, 0);
    swapcontext(&caller, &coroutine);
    munmap(coroutine.uc_stack.ss_sp, STACK_BYTES + PAGE_BYTES);
}

#if defined(__x86_64__)
static APART void from_generated_code(void)
{
    static const uint8_t calls_its_argument[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
    void *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, calls_its_argument, sizeof calls_its_argument);
    mprotect(code, PAGE_BYTES, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))code)(launch);
}

/* Its unwind table knows nothing of the change of stack, and points above the new one's end. */
void switch_stack(char *top, void (*run)(void));
__asm__(".text\n.type switch_stack, @function\nswitch_stack: .cfi_startproc\n"
        "push %rbx; mov %rsp, %rbx; mov %rdi, %rsp; call *%rsi; mov %rbx, %rsp; pop %rbx; ret\n"
        ".cfi_endproc\n.size switch_stack, . - switch_stack");
#endif

int main(void)
{
    kernels_prepare("fast");
    for (int round = 0; round < 2; round++) {
        in_handler();
        in_coroutine();
#if defined(__x86_64__)
        from_generated_code();
        switch_stack(map_stack() + STACK_BYTES, launch);
#endif
    }
    kernels_wait();
    return 0;
}
