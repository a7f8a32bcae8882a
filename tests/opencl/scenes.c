/* opencl_scenes SCENE [ARGUMENT...]: small OpenCL programs that run on any driver. */
#include "base/clock.h"
#include "setup.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(cl_int) };

static const char source[] = "kernel void bump(global int *data) {\n"
                             "    atomic_add(data + get_global_id(0), STEP);\n"
                             "}\n"
                             "kernel void stage(global int *data, local int *scratch) {\n"
                             "    scratch[0] = data[0];\n"
                             "}\n";

static struct setup setup;
static cl_mem data;
static cl_kernel bump;
static cl_int host[ITEMS];

static cl_kernel kernel_of(const char *name, const char *options)
{
    cl_kernel kernel = setup_kernel(&setup, source, options, name);
    CHECK(clSetKernelArg(kernel, 0, sizeof data, (const void *)&data));
    return kernel;
}

static void start(void)
{
    cl_int status;
    setup = setup_first_device();
    data = clCreateBuffer(setup.context, CL_MEM_COPY_HOST_PTR, BYTES, host, &status);
    CHECK(status);
    bump = kernel_of("bump", "-DSTEP=1");
}

static void launch(cl_command_queue queue, cl_kernel kernel, const cl_event *wait, cl_event *event)
{
    static const size_t global = 64, local = 16;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, !!wait, wait, event));
}

static void launch_many(cl_command_queue queue, long count)
{
    while (count--)
        launch(queue, bump, NULL, NULL);
}

static void print_sum(cl_command_queue queue)
{
    CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    printf("%d\n", host[0]);
}

static void scene_count(char **arguments)
{
    cl_command_queue queue = setup_queue(&setup, 0);
    launch_many(queue, strtol(arguments[0], NULL, 10));
    print_sum(queue);
}

/* PoCL's workers may hold an object for a moment after its commands have ended, and an exit in
 * that moment means that it is never freed. */
static void release_last_reference(cl_mem memory)
{
    for (int waited_ms = 0; waited_ms < 5000; waited_ms++) {
        cl_uint count;
        CHECK(clGetMemObjectInfo(memory, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL));
        if (count == 1)
            break;
        usleep(1000);
    }
    CHECK(clReleaseMemObject(memory));
}

static void use_images(cl_command_queue queue)
{
    cl_int status;
    const size_t origin[3] = {0}, region[3] = {8, 4, 1};
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    cl_mem image = clCreateImage(setup.context, 0, &format, &shape, NULL, &status);
    CHECK(status);
    CHECK(clEnqueueWriteImage(queue, image, CL_FALSE, origin, region, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueFillImage(queue, image, (cl_uint[4]){0}, origin, region, 0, NULL, NULL));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, data, origin, region, 0, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL));
    release_last_reference(image);
}

static void scene_transfers(char **arguments)
{
    (void)arguments;
    cl_int status;
    cl_command_queue queue = setup_queue(&setup, 0);
    cl_mem other = setup_buffer(&setup, 8192);
    const size_t origin[3] = {0}, region[3] = {16, 3, 2};
    CHECK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, 100, host, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, other, &(cl_int){7}, sizeof(cl_int), 0, 200, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, other, data, 0, 0, 160, 0, NULL, NULL));
    CHECK(clEnqueueReadBufferRect(queue, data, CL_TRUE, origin, origin, region, 0, 0, 0, 0, host, 0,
                                  NULL, NULL));
    cl_int *mapped =
        clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, 400, 0, NULL, NULL, &status);
    CHECK(status);
    printf("%d %d\n", host[0], mapped[0]);
    CHECK(clEnqueueUnmapMemObject(queue, data, mapped, 0, NULL, NULL));
    use_images(queue);

    void *shared = clSVMAlloc(setup.context, CL_MEM_READ_WRITE, 512, 0);
    CHECK(clEnqueueSVMMemFill(queue, shared, "x", 1, 512, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, host, shared, 256, 0, NULL, NULL));
    CHECK(clFinish(queue));
    clSVMFree(setup.context, shared);
    release_last_reference(other);
    CHECK(clCreateBuffer(setup.context, CL_MEM_USE_HOST_PTR, 12345, NULL, NULL) != NULL);
}

static void scene_variants(char **arguments)
{
    (void)arguments;
    cl_command_queue queue = setup_queue(&setup, 0);
    const size_t global[2] = {32, 6}, local[2] = {8, 2};
    CHECK(clEnqueueNDRangeKernel(queue, bump, 2, NULL, global, local, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, bump, 2, NULL, global, NULL, 0, NULL, NULL));
    CHECK(clEnqueueTask(queue, bump, 0, NULL, NULL));
    CHECK(clFinish(queue));
    /* The next kernel is likely to get this one's address. */
    CHECK(clReleaseKernel(bump));
    CHECK(clEnqueueTask(queue, kernel_of("bump", "-DSTEP=2"), 0, NULL, NULL));
    cl_kernel stage = kernel_of("stage", "-DSTEP=1");
    for (size_t bytes = 1024; bytes <= 2048; bytes *= 2) {
        CHECK(clSetKernelArg(stage, 1, bytes, NULL));
        CHECK(clEnqueueTask(queue, stage, 0, NULL, NULL));
    }
    CHECK(clFinish(queue));
}

static void describe_queue(cl_command_queue queue)
{
    cl_command_queue_properties flags;
    cl_queue_properties array[16];
    size_t size = 0;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    cl_int status =
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof array, array, &size);
    printf("flags %d, array %d:", (int)flags, status);
    for (size_t i = 0; i < size / sizeof *array; i++)
        printf(" %d", (int)array[i]);

    cl_event event, gate = clCreateUserEvent(setup.context, NULL);
    cl_uint references;
    cl_ulong start_ns;
    launch(queue, bump, &gate, &event);
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    CHECK(clReleaseCommandQueue(queue));
    printf(", references %u, times %d\n", references,
           clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start_ns, &start_ns,
                                   NULL));
    CHECK(clReleaseEvent(event));
}

/* Prints all that could give us away. */
static void scene_appearance(char **arguments)
{
    (void)arguments;
    const cl_queue_properties *lists[] = {
        NULL,
        (cl_queue_properties[]){0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, 0, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        describe_queue(
            clCreateCommandQueueWithProperties(setup.context, setup.device, lists[i], NULL));
    describe_queue(setup_queue(&setup, 0));
    describe_queue(setup_queue(&setup, CL_QUEUE_PROFILING_ENABLE));

    cl_uint platforms;
    cl_int status;
    CHECK(clGetPlatformIDs(0, NULL, &platforms));
    clCreateCommandQueue(setup.context, setup.device, 1 << 20, &status);
    cl_command_queue queue = setup_queue(&setup, 0);
    cl_event untouched = NULL;
    printf("%u platforms, errors %d", platforms, status);
    printf(" %d",
           clEnqueueNDRangeKernel(queue, bump, 9, NULL, &(size_t){1}, NULL, 0, NULL, &untouched));
    printf(" %d", clEnqueueTask(NULL, bump, 0, NULL, NULL));
    printf(" %d", clEnqueueReadBuffer(queue, data, CL_TRUE, BYTES, 1, host, 0, NULL, NULL));
    printf(" %d %d %d\n", clFinish(NULL), clWaitForEvents(0, NULL), untouched != NULL);
}

/* Prints the driver's own durations. */
static void scene_durations(char **arguments)
{
    cl_command_queue queue = setup_queue(&setup, CL_QUEUE_PROFILING_ENABLE);
    for (long count = strtol(arguments[0], NULL, 10); count > 0; count--) {
        cl_event event;
        cl_ulong start_ns, end_ns;
        launch(queue, bump, NULL, &event);
        CHECK(clWaitForEvents(1, &event));
        CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &start_ns, NULL));
        CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end_ns, NULL));
        CHECK(clReleaseEvent(event));
        printf("%llu\n", (unsigned long long)(end_ns - start_ns));
        clock_sleep_ns(MILLISECOND_NS);
    }
}

/* The first launch is held back by an event, until the ten after it have ended. Then it is let
 * go, or with "kill" the process dies. */
static void scene_overtaking(char **arguments)
{
    cl_command_queue queue = setup_queue(&setup, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = clCreateUserEvent(setup.context, NULL), events[10];
    cl_mem other = setup_buffer(&setup, BYTES);
    CHECK(clEnqueueFillBuffer(queue, other, "x", 1, 0, BYTES, 1, &gate, NULL));
    for (size_t i = 0; i < COUNT_OF(events); i++)
        launch(queue, bump, NULL, &events[i]);
    CHECK(clWaitForEvents(COUNT_OF(events), events));
    if (arguments[0])
        raise(SIGKILL);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
}

/* Waiting for one queue proves that the other has finished. */
static void scene_two_queues(char **arguments)
{
    (void)arguments;
    cl_command_queue first = setup_queue(&setup, 0), second = setup_queue(&setup, 0);
    cl_event event;
    launch_many(first, 99);
    launch(first, bump, NULL, &event);
    CHECK(clFlush(first));
    CHECK(clEnqueueBarrierWithWaitList(second, 1, &event, NULL));
    launch(second, bump, NULL, NULL);
    CHECK(clFinish(second));
    raise(SIGKILL);
}

static void *launch_from_thread(void *queue)
{
    cl_command_queue own = setup_queue(&setup, 0);
    for (int round = 0; round < 10; round++) {
        launch_many(queue, 50);
        launch_many(own, 50);
        CHECK(clFinish(round % 2 ? own : queue));
    }
    CHECK(clFinish(queue));
    CHECK(clReleaseCommandQueue(own));
    return NULL;
}

static void scene_threads(char **arguments)
{
    (void)arguments;
    cl_command_queue queue = setup_queue(&setup, 0);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, launch_from_thread, queue));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    print_sum(queue);
}

static void scene_short_lived_queues(char **arguments)
{
    for (long count = strtol(arguments[0], NULL, 10); count > 0; count--) {
        cl_command_queue queue = setup_queue(&setup, 0);
        launch_many(queue, 1);
        CHECK(clFinish(queue));
        CHECK(clReleaseCommandQueue(queue));
    }
}

/* Children that leave while the parent's work is in flight. */
static void scene_forks(char **arguments)
{
    (void)arguments;
    cl_command_queue queue = setup_queue(&setup, 0);
    launch_many(queue, 1);
    CHECK(clFinish(queue));
    cl_event gate = clCreateUserEvent(setup.context, NULL);
    launch(queue, bump, &gate, NULL);
    for (int i = 0; i < 8; i++) {
        launch_many(queue, 1);
        int status = -1;
        if (fork() == 0)
            (i % 2 ? exit : _exit)(0);
        wait(&status);
        CHECK(status);
    }
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    print_sum(queue);
}

/* Work that the program never waits for, and which only the runtime's thread can report. */
static void scene_unwaited(char **arguments)
{
    (void)arguments;
    cl_command_queue queue = setup_queue(&setup, 0);
    launch_many(queue, 100);
    CHECK(clFlush(queue));
    puts("launched");
    fflush(stdout);
    getchar();
}

/* Two kernels from one binary. Between their launches it makes COUNT other programs. */
static void scene_many_programs(char **arguments)
{
    cl_program program;
    size_t size;
    cl_int status;
    CHECK(clGetKernelInfo(bump, CL_KERNEL_PROGRAM, sizeof program, (void *)&program, NULL));
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, (void *)&binary, NULL));
    cl_kernel kernels[2];
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        program = clCreateProgramWithBinary(setup.context, 1, &setup.device, &size, &binary, NULL,
                                            &status);
        CHECK(status);
        CHECK(clBuildProgram(program, 1, &setup.device, "", NULL, NULL));
        kernels[i] = clCreateKernel(program, "bump", &status);
        CHECK(clSetKernelArg(kernels[i], 0, sizeof data, (const void *)&data));
    }
    cl_command_queue queue = setup_queue(&setup, 0);
    launch(queue, kernels[0], NULL, NULL);
    for (long i = strtol(arguments[0], NULL, 10); i > 0; i--)
        clCreateProgramWithSource(setup.context, 1, &(const char *){source}, NULL, &status);
    launch(queue, kernels[1], NULL, NULL);
    CHECK(clFinish(queue));
    free((void *)binary);
}

static void die(const char *how)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (strcmp(how, "_exit") == 0)
        _exit(3);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "exec") == 0)
        execlp("true", "true", (char *)NULL);
    if (strcmp(how, "segv") == 0) {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    raise(SIGKILL);
}

/* Arguments: how to wait for 10,000 kernels, and how to die. */
static void scene_death(char **arguments)
{
    cl_command_queue queue = setup_queue(&setup, 0);
    cl_event last;
    launch_many(queue, 9999);
    launch(queue, bump, NULL, &last);
    if (strcmp(arguments[0], "finish") == 0)
        CHECK(clFinish(queue));
    else if (strcmp(arguments[0], "event") == 0)
        CHECK(clWaitForEvents(1, &last));
    else
        print_sum(queue);
    die(arguments[1]);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(char **arguments);
    } scenes[] = {
        {"count", scene_count},
        {"transfers", scene_transfers},
        {"variants", scene_variants},
        {"appearance", scene_appearance},
        {"durations", scene_durations},
        {"overtaking", scene_overtaking},
        {"two-queues", scene_two_queues},
        {"threads", scene_threads},
        {"short-lived-queues", scene_short_lived_queues},
        {"forks", scene_forks},
        {"unwaited", scene_unwaited},
        {"many-programs", scene_many_programs},
        {"death", scene_death},
    };
    for (size_t i = 0; argc > 1 && i < COUNT_OF(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            start();
            scenes[i].play(argv + 2);
            return 0;
        }
    }
    return 2;
}
