//! Destructors that block, and block_in_place. Each stall prints its name and its length in nanoseconds.
use std::future::{pending, Future};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::{block_in_place, spawn, yield_now};

const STALL: Duration = Duration::from_millis(60);

#[inline(never)]
fn stall(name: &str) {
    let start = Instant::now();
    sleep(STALL);
    println!("{} {}", name, start.elapsed().as_nanos());
}

struct Slow(&'static str);

impl Drop for Slow {
    fn drop(&mut self) {
        stall(self.0);
        if self.0 == "stuck" {
            std::process::exit(0);
        }
    }
}

async fn victim(_bell: oneshot::Sender<()>) {
    let _slow = Slow("victim");
    pending::<()>().await;
}

async fn unpolled(_slow: Slow) {}

async fn detached() -> Slow {
    Slow("detached")
}

async fn survivor(_slow: Slow, _bell: oneshot::Sender<()>) {
    pending::<()>().await;
}

async fn stuck() {
    let _slow = Slow("stuck");
    pending::<()>().await;
}

async fn listener(bell: oneshot::Receiver<()>) {
    bell.await.unwrap_err();
}

async fn joiner(task: impl Future) {
    task.await;
}

async fn turns<F: Future>(turn: impl Fn() -> F) {
    for _ in 0..8 {
        turn().await;
    }
}

fn on_tokio(is_stuck: bool) {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        if is_stuck {
            spawn(stuck());
            return turns(yield_now).await;
        }
        let (bell, ear) = oneshot::channel();
        let (listener, victim) = (spawn(listener(ear)), spawn(victim(bell)));
        turns(yield_now).await;
        victim.abort();
        // The joiner must wait before the victim is dropped, so it is polled here.
        joiner(victim).await;
        listener.await.unwrap();
        spawn(unpolled(Slow("unpolled"))).abort();
        turns(yield_now).await;
        spawn(detached());
        turns(yield_now).await;
        spawn(survivor(Slow("survivor"), oneshot::channel().0));
        turns(yield_now).await;
    });
}

fn on_smol() {
    use smol::future::yield_now;
    let executor = smol::Executor::new();
    smol::future::block_on(executor.run(async {
        let (bell, ear) = oneshot::channel();
        let (listener, victim) = (executor.spawn(listener(ear)), executor.spawn(victim(bell)));
        turns(yield_now).await;
        executor.spawn(joiner(victim.cancel())).await;
        listener.await;
        drop(executor.spawn(unpolled(Slow("unpolled"))));
        turns(yield_now).await;
        executor.spawn(detached()).detach();
        turns(yield_now).await;
        executor.spawn(survivor(Slow("survivor"), oneshot::channel().0)).detach();
        turns(yield_now).await;
    }));
}

async fn polite() {
    block_in_place(|| stall("polite"));
}

async fn inner() {
    stall("inner");
    tokio::time::sleep(STALL).await;
}

async fn nesting() {
    block_in_place(|| Handle::current().block_on(inner()));
}

/// Only the first stall holds the worker, and it is the shorter.
async fn rude() {
    stall("rude");
    block_in_place(|| sleep(2 * STALL));
}

fn in_place() {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    runtime.block_on(async {
        spawn(polite()).await.unwrap();
        spawn(rude()).await.unwrap();
        spawn(nesting()).await.unwrap();
        block_in_place(|| stall("main"));
    });
}

async fn returning() {
    block_in_place(|| sleep(2 * STALL));
    stall("returning");
}

/// The pool's only spare thread is taken, so the worker comes back.
fn with_no_heir() {
    let runtime = Builder::new_multi_thread().worker_threads(1).max_blocking_threads(1).build().unwrap();
    let (bell, ear) = oneshot::channel::<()>();
    runtime.spawn_blocking(|| ear.blocking_recv());
    runtime.block_on(runtime.spawn(returning())).unwrap();
    drop(bell);
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("tokio") => on_tokio(false),
        Some("stuck") => on_tokio(true),
        Some("smol") => on_smol(),
        Some("no_heir") => with_no_heir(),
        _ => in_place(),
    }
}
