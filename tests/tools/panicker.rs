//! Calls a generic function at two types, leaks a vector, and panics twice, catching only the first.

/// Debian 12's rustc has no `std::hint::black_box`.
fn black_box<T>(value: T) -> T {
    let value = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*value) }
}

mod parser {
    #[inline(never)]
    pub fn double<T: Copy + std::ops::Add<Output = T>>(value: T) -> T {
        value + value
    }

    #[inline(never)]
    pub fn check(n: u32) {
        assert!(n % 2 == 0, "odd");
    }
}

fn main() {
    black_box(parser::double(black_box(1u8)));
    black_box(parser::double(black_box(1.0f64)));
    let _ = std::panic::catch_unwind(|| parser::check(black_box(1)));
    parser::check(black_box(3));
}
