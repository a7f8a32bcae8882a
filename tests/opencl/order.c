/* Work that waits for other work. Each kernel has a number, which is the width of its grid. */
#include "setup.h"

static cl_kernel kernel;

#define LIST(...)                                                                                  \
    sizeof((cl_event[]){__VA_ARGS__}) / sizeof(cl_event), (cl_event[])                             \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

static cl_event run(size_t number, cl_command_queue queue, cl_uint count, const cl_event *waits)
{
    cl_event event;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &number, &(size_t){1}, count, waits,
                                 &event));
    return event;
}

static void in_order(const struct setup *setup)
{
    cl_command_queue first = setup_queue(setup, 0), second = setup_queue(setup, 0);
    cl_event one = run(1, first, 0, NULL), marker;
    run(2, first, LIST(one));
    CHECK(clEnqueueMarkerWithWaitList(first, 0, NULL, &marker));
    CHECK(clFlush(first));
    cl_event three = run(3, second, LIST(one));
    CHECK(clEnqueueBarrierWithWaitList(second, LIST(marker), NULL));
    cl_event user = clCreateUserEvent(setup->context, NULL);
    run(4, second, LIST(user));
    CHECK(clSetUserEventStatus(user, CL_COMPLETE));
    CHECK(clWaitForEvents(LIST(three, user)));
    CHECK(clFinish(second));
}

static void in_any_order(const struct setup *setup)
{
    cl_command_queue queue = setup_queue(setup, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event five = run(5, queue, 0, NULL), six = run(6, queue, 0, NULL), both;
    run(7, queue, LIST(five));
    CHECK(clEnqueueMarkerWithWaitList(queue, LIST(five, six), &both));
    run(8, queue, LIST(both));
    CHECK(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    run(9, queue, 0, NULL);
    CHECK(clFinish(queue));
}

int main(void)
{
    struct setup setup = setup_first_device();
    kernel = setup_kernel(&setup, "kernel void empty(void) {}", "", "empty");
    in_order(&setup);
    in_any_order(&setup);
    return 0;
}
