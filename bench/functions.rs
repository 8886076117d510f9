//! functions.c, in Rust.
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

const CALLS_PER_ROUND: i64 = 500;

#[no_mangle]
pub static SINK: AtomicI64 = AtomicI64::new(0);

#[no_mangle]
#[inline(never)]
pub fn helper(a: i64, b: i64) -> i64 {
    a * SINK.load(Ordering::Relaxed) + b
}

#[no_mangle]
#[inline(never)]
pub fn starts_with_branch(a: i64) -> i64 {
    if a < 0 {
        return helper(a, 1) - 1;
    }
    a + 1
}

#[no_mangle]
#[inline(never)]
pub fn starts_with_call(a: i64) -> i64 {
    helper(a, a + 2) + 1
}

#[no_mangle]
#[inline(never)]
pub fn starts_with_push(a: i64) -> i64 {
    let result = helper(a, 3);
    assert!(result >= 0);
    result + a
}

#[no_mangle]
#[inline(never)]
pub fn starts_with_jump(a: i64) -> i64 {
    helper(4, a)
}

#[no_mangle]
#[inline(never)]
pub fn has_no_jump(a: i64) -> i64 {
    3 * a + 1
}

fn main() {
    let functions: [fn(i64) -> i64; 5] =
        [starts_with_branch, starts_with_call, starts_with_push, starts_with_jump, has_no_jump];
    let rounds: usize = std::env::args().nth(1).and_then(|text| text.parse().ok()).expect("ROUNDS");
    SINK.store(i64::from(rounds == 0), Ordering::Relaxed);
    let mut times: Vec<u128> = (0..rounds)
        .map(|_| {
            let start = Instant::now();
            for i in 0..CALLS_PER_ROUND {
                for function in &functions {
                    // SAFETY: it is a reference.
                    let function = unsafe { std::ptr::read_volatile(function) };
                    function(i);
                }
            }
            start.elapsed().as_nanos()
        })
        .collect();
    times.sort_unstable();
    println!("ns per call of each: {:.1}", times[rounds / 2] as f64 / CALLS_PER_ROUND as f64);
}
