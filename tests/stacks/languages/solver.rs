use std::os::raw::{c_char, c_long};

extern "C" {
    fn kernels_launch(name: *const c_char, microseconds: c_long);
    fn kernels_wait();
}

fn relax() {
    unsafe {
        kernels_launch(b"fast\0".as_ptr().cast(), 0); // relaxes
        kernels_wait(); // waits
    }
}

fn main() {
    for _ in 0..3 {
        relax(); // steps
    }
}
