#include "opencl/kernels.h"

#include <functional>

namespace solver
{
template <typename Number> struct Field {
    __attribute__((noinline)) void relax()
    {
        kernels_launch("fast", 0); // relaxes
        kernels_wait();            // waits
    }
};
} // namespace solver

int main()
{
    solver::Field<double> field;
    std::function<void()> step = [&] { field.relax(); };
    for (int i = 0; i < 3; i++)
        step(); // steps
    return 0;
}
