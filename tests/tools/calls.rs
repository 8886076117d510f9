//! Async functions, a function that ends in a tail call, and a panic that is caught.
use std::future::Future;
use std::hint::black_box;
use std::pin::{pin, Pin};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

#[inline(never)]
fn nap() {
    std::thread::sleep(Duration::from_millis(2));
}

#[inline(never)]
async fn fetch(times: u32) {
    for _ in 0..times {
        nap();
    }
}

async fn store() {
    black_box(());
}

#[inline(never)]
fn poll(future: Pin<&mut dyn Future<Output = ()>>) {
    let waker = Waker::from(Arc::new(Idle));
    assert!(black_box(future)
        .poll(&mut Context::from_waker(&waker))
        .is_ready());
}

/// It has an async block, and is no async function.
#[inline(never)]
fn blocking() {
    poll(pin!(async { nap() }));
}

#[inline(never)]
fn give_up() {
    std::panic::resume_unwind(Box::new(()));
}

fn main() {
    poll(pin!(store()));
    poll(pin!(fetch(black_box(1))));
    blocking();
    assert!(std::panic::catch_unwind(give_up).is_err());
}
