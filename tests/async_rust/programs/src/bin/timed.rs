//! Async functions that time themselves. Prints `NAME STARTED NS...` for each, with a time for each call that finished.
use std::collections::BTreeMap;
use std::future::{pending, poll_fn, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

#[cfg(feature = "tokio")]
mod runtime {
    use std::future::Future;
    pub use tokio::task::yield_now;
    pub use tokio::time::sleep;

    pub fn spawn(future: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        tokio::spawn(future)
    }

    pub async fn finish(task: tokio::task::JoinHandle<()>) {
        task.await.unwrap();
    }

    pub async fn cancel(task: tokio::task::JoinHandle<()>) {
        task.abort();
        task.await.unwrap_err();
    }

    pub async fn both(a: impl Future, b: impl Future) {
        tokio::join!(a, b);
    }

    pub async fn within(limit: std::time::Duration, future: impl Future) {
        let _ = tokio::time::timeout(limit, future).await;
    }

    pub fn block_on(future: impl Future<Output = ()>) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.block_on(future);
        // Its tasks are still to be there when the process exits.
        std::mem::forget(runtime);
    }
}

#[cfg(not(feature = "tokio"))]
mod runtime {
    pub use smol::future::{yield_now, zip as both};
    pub use smol::{block_on, spawn, Task};
    use std::future::Future;
    use std::time::Duration;

    pub fn sleep(time: Duration) -> smol::Timer {
        smol::Timer::after(time)
    }

    pub async fn finish(task: Task<()>) {
        task.await;
    }

    pub async fn cancel(task: Task<()>) {
        task.cancel().await;
    }

    pub async fn within(limit: Duration, future: impl Future) {
        smol::future::or(async { drop(future.await) }, async { _ = sleep(limit).await }).await;
    }
}

use runtime::*;

static CALLS: Mutex<BTreeMap<&str, (usize, Vec<Duration>)>> = Mutex::new(BTreeMap::new());

#[inline(never)]
fn begin(name: &'static str) -> (&'static str, Instant) {
    let now = Instant::now();
    CALLS.lock().unwrap().entry(name).or_default().0 += 1;
    (name, now)
}

#[inline(never)]
fn end((name, start): (&'static str, Instant)) {
    CALLS.lock().unwrap().get_mut(name).unwrap().1.push(start.elapsed());
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

async fn fetch_rows(time: u64) {
    sleep(ms(time)).await; // The slow await.
}

/// It has one awaiter, so its body is inlined.
async fn db_query(time: u64) -> u64 {
    let call = begin("db_query");
    fetch_rows(time).await;
    end(call);
    time
}

/// Most calls end in their first poll, so several follow each other at one address.
async fn lookup(key: u64) -> Result<String, u64> {
    let call = begin("lookup");
    if key % 7 == 3 {
        end(call);
        return Err(key);
    }
    if key % 5 == 0 {
        yield_now().await;
    }
    end(call);
    Ok(key.to_string())
}

async fn never_waits(key: u64) -> u64 {
    let call = begin("never_waits");
    let result = black_box(key) * 3;
    end(call);
    result
}

async fn handle(number: u64) {
    let call = begin("handle");
    for key in 0..black_box(20) {
        black_box(lookup(key).await).ok();
        black_box(never_waits(key).await);
    }
    for round in 0..black_box(2) {
        black_box(db_query(if number == 3 && round == 1 { 150 } else { 10 }).await);
    }
    end(call);
}

/// It has several awaiters, so its body is a function, and its result needs a hidden argument.
async fn shared(time: u64) -> [u64; 8] {
    let call = begin("shared");
    sleep(ms(time)).await;
    yield_now().await;
    end(call);
    black_box([time; 8])
}

async fn impatient(time: u64) {
    let call = begin("impatient");
    sleep(ms(time)).await;
    end(call);
}

async fn retry() {
    for round in 0..black_box(6) {
        within(ms(if round % 3 == 2 { 60_000 } else { 5 }), impatient(if round % 3 == 2 { 10 } else { 60_000 })).await;
    }
    sleep(ms(5)).await;
}

async fn stuck() {
    begin("stuck");
    pending::<()>().await;
    end(begin("stuck"));
}

#[inline(never)]
fn read_config() {
    std::thread::sleep(ms(60));
}

#[inline(never)]
fn compress() {
    let start = Instant::now();
    while start.elapsed() < ms(40) {
        (0..10_000).for_each(|i| _ = black_box(i));
    }
}

async fn mixed() {
    let call = begin("mixed");
    read_config();
    sleep(ms(50)).await;
    compress();
    end(call);
}

async fn descend(depth: u64) {
    let call = begin("descend");
    sleep(ms(5)).await;
    if depth > 0 {
        deeper(depth - 1).await;
    }
    end(call);
}

fn deeper(depth: u64) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(descend(depth))
}

trait Store: Send + Sync {
    fn load(&self, key: u64) -> Pin<Box<dyn Future<Output = u64> + Send + '_>>;
}

struct Disk(u64);

impl Store for Disk {
    /// As #[async_trait] writes it.
    fn load(&self, key: u64) -> Pin<Box<dyn Future<Output = u64> + Send + '_>> {
        Box::pin(async move {
            let call = begin("load");
            sleep(ms(self.0)).await;
            end(call);
            key
        })
    }
}

/// Its future is freed at once, so the optimiser may drop the store that says that it has finished.
async fn boxed(round: u64) {
    let call = begin("boxed");
    if round % 2 == 0 {
        sleep(ms(5)).await;
    }
    end(call);
}

/// Only the optimiser's arithmetic is left of it, unless it is awaited as a trait object.
async fn triple(number: u64) -> u64 {
    number * 3
}

async fn quadruple(number: u64) -> u64 {
    number * 4
}

async fn indirect(store: Box<dyn Store>) {
    for round in 0..black_box(4) {
        black_box(store.load(round).await);
        Box::pin(boxed(round)).await;
        black_box(triple(round).await);
        let future: Pin<Box<dyn Future<Output = u64> + Send>> = Box::pin(quadruple(round));
        black_box(black_box(future).await);
    }
}

async fn fan_out() {
    both(shared(20), shared(40)).await;
    black_box(shared(10).await);
}

/// With legacy mangling, its blocks and its plain closure all have one name.
async fn with_blocks() {
    let first = async {
        let call = begin("first_block");
        sleep(ms(10)).await;
        end(call);
    };
    let plain: &(dyn Fn() + Sync) = &|| end(begin("plain_closure"));
    black_box(plain)();
    finish(spawn(async {
        let call = begin("second_block");
        finish(spawn(async {
            let call = begin("inner_block");
            sleep(ms(15)).await;
            end(call);
        }))
        .await;
        sleep(ms(15)).await;
        end(call);
    }))
    .await;
    first.await;
    let owned = String::new();
    twice(async move |time| {
        black_box(&owned);
        let call = begin("closure");
        sleep(ms(time)).await;
        end(call);
    })
    .await;
}

async fn twice(function: impl AsyncFn(u64)) {
    function(10).await;
    consume(function).await;
}

/// This runs a second copy of the closure's body.
async fn consume(function: impl AsyncFnOnce(u64)) {
    function(30).await;
}

/// A plain function that has the name of its task.
#[inline(never)]
fn start_worker() -> impl Future<Output = ()> {
    finish(spawn(async {
        let call = begin("worker");
        sleep(ms(20)).await;
        end(call);
    }))
}

struct Countdown(u32);

impl Future for Countdown {
    type Output = ();

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.0 -= 1;
        context.waker().wake_by_ref();
        if self.0 == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

async fn put_off() {
    let call = begin("put_off");
    sleep(ms(20)).await;
    end(call);
}

async fn other_work() {
    sleep(ms(100)).await;
}

async fn vary<T: Default>() {
    sleep(ms(5)).await;
    black_box(T::default());
}

async fn oddities() {
    with_blocks().await;
    start_worker().await;
    Countdown(black_box(3)).await;
    vary::<u8>().await;
    vary::<String>().await;
    #[cfg(feature = "tokio")]
    for _ in 0..black_box(3) {
        let call = begin("lock");
        drop(black_box(&tokio::sync::Mutex::new(0)).lock().await);
        end(call);
    }
}

async fn postpone() {
    let mut future = Box::pin(put_off());
    poll_fn(|context| Poll::Ready(future.as_mut().poll(context).is_ready())).await;
    other_work().await;
    future.await;
}

async fn wait_for_ever() {
    let _tasks = [spawn(stuck()), spawn(stuck())];
    while CALLS.lock().unwrap().get("stuck").map(|calls| calls.0) != Some(2) {
        sleep(ms(5)).await;
    }
    println!("stuck");
    sleep(ms(60_000)).await;
}

async fn scenes() {
    let call = begin("scenes");
    let mut tasks: Vec<_> = (0..8).map(|number| spawn(handle(number))).collect();
    tasks.extend([spawn(fan_out()), spawn(retry()), spawn(deeper(3)), spawn(indirect(black_box(Box::new(Disk(5)))))]);
    let doomed = spawn(stuck());
    std::mem::forget(spawn(stuck()));
    for task in tasks {
        finish(task).await;
    }
    cancel(doomed).await;
    finish(spawn(async {
        read_config();
        mixed().await;
        read_config();
    }))
    .await;
    black_box(shared(15).await);
    end(call);
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("oddities") => block_on(oddities()),
        Some("set_aside") => block_on(postpone()),
        Some("hang") => block_on(wait_for_ever()),
        _ => block_on(scenes()),
    }
    for (name, (started, times)) in CALLS.lock().unwrap().iter() {
        let times: Vec<_> = times.iter().map(|time| time.as_nanos().to_string()).collect();
        println!("truth {name} {started} {}", times.join(" "));
    }
}
