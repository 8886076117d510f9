//! Each scene calls one kind of block_on, and prints how often its future was polled, and where its time went.
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{channel, Sender};
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

static POLLS: AtomicU64 = AtomicU64::new(0);
static CALLS: AtomicU64 = AtomicU64::new(0);
static LIFE_NS: AtomicU64 = AtomicU64::new(0);
static BUSY_NS: AtomicU64 = AtomicU64::new(0);
static QUERY_NS: AtomicU64 = AtomicU64::new(0);
static REPLY_NS: AtomicU64 = AtomicU64::new(0);

static ALARMS: Mutex<Option<Sender<(Duration, Waker)>>> = Mutex::new(None);

/// Debian 12's std has none.
fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

fn add_since(total: &AtomicU64, start: Instant) {
    total.fetch_add(start.elapsed().as_nanos() as u64, SeqCst);
}

/// Another thread wakes it, once. It counts the polls that find it again, and the time until the last.
struct Alarm {
    delay: Duration,
    total: &'static AtomicU64,
    times: Option<(Instant, Instant)>,
}

impl Future for Alarm {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if let Some((end, left)) = self.times {
            POLLS.fetch_add(1, SeqCst);
            if Instant::now() < end {
                return Poll::Pending;
            }
            add_since(self.total, left);
            return Poll::Ready(());
        }
        let end = Instant::now() + self.delay;
        ALARMS.lock().unwrap().as_ref().unwrap().send((self.delay, context.waker().clone())).unwrap();
        self.times = Some((end, Instant::now()));
        Poll::Pending
    }
}

/// It wakes itself.
struct Yield(bool);

impl Future for Yield {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) {
            POLLS.fetch_add(1, SeqCst);
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

fn begin() -> Instant {
    CALLS.fetch_add(1, SeqCst);
    POLLS.fetch_add(1, SeqCst);
    Instant::now()
}

#[inline(never)]
fn compute() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(20) {}
    add_since(&BUSY_NS, start);
}

async fn db_query() {
    Alarm { delay: Duration::from_millis(25), total: &QUERY_NS, times: None }.await
}

/// With PARK set it says so, and lasts for that many milliseconds.
#[inline(never)]
fn reply_delay() -> Duration {
    let milliseconds = std::env::var("PARK").map_or(40, |text| {
        println!("parking");
        text.parse().unwrap()
    });
    Duration::from_millis(milliseconds)
}

async fn reply() {
    Alarm { delay: reply_delay(), total: &REPLY_NS, times: None }.await
}

/// A macro, so that each scene's future has code of its own, which the compiler may inline into its one caller.
macro_rules! serve {
    () => {{
        let start = begin();
        db_query().await;
        compute();
        for _ in 0..black_box(20) {
            Yield(false).await;
        }
        db_query().await;
        reply().await;
        add_since(&LIFE_NS, start);
    }};
}

/// Its result is returned through a hidden argument. It is both given to block_on and awaited.
async fn lookup(key: u64) -> [u64; 8] {
    Yield(false).await;
    black_box([key; 8])
}

macro_rules! look_up {
    ($($block_on:tt)+) => {{
        for key in 0..black_box(100) {
            begin();
            assert_eq!($($block_on)+(lookup(key))[7], key);
        }
        let polls = POLLS.load(SeqCst);
        $($block_on)+(async { lookup(1).await[0] + lookup(2).await[0] });
        POLLS.store(polls, SeqCst);
    }};
}

mod on_tokio {
    use super::*;
    use tokio::runtime::{Builder, Runtime};
    use tokio::task::LocalSet;

    fn runtime() -> Runtime {
        Builder::new_multi_thread().worker_threads(1).build().unwrap()
    }

    #[tokio::main(worker_threads = 1)]
    pub async fn multi_thread() {
        serve!()
    }

    /// A task runs between its polls, on the same thread.
    #[tokio::main(flavor = "current_thread")]
    pub async fn current_thread() {
        tokio::spawn(async { tokio::time::sleep(Duration::from_millis(10)).await });
        serve!()
    }

    pub fn handle() {
        runtime().handle().block_on(async { serve!() })
    }

    pub fn local_set() {
        LocalSet::new().block_on(&runtime(), async { serve!() })
    }

    pub fn run_until() {
        runtime().block_on(LocalSet::new().run_until(async { serve!() }))
    }

    pub fn boxed() {
        runtime().block_on(Box::pin(async { serve!() }))
    }

    pub fn many() {
        let runtime = runtime();
        look_up!(runtime.block_on)
    }

    /// Then the thread goes on to other work.
    pub fn panics() {
        let call = || {
            runtime().block_on(async {
                serve!();
                std::panic::resume_unwind(Box::new(()))
            })
        };
        std::panic::catch_unwind(call).unwrap_err();
        std::thread::sleep(Duration::from_millis(100));
    }

    /// Its task keeps the thread from a poll that is due.
    #[tokio::main(flavor = "current_thread")]
    pub async fn starved() {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            sender.send(()).unwrap();
            compute()
        });
        receiver.await.unwrap()
    }

    /// Both this and the runtime's end use a block_on of tokio's own.
    pub fn plumbing() {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        runtime().spawn_blocking(|| sender.send(()));
        receiver.blocking_recv().ok();
    }

    /// The inner one is called from a poll of the outer one.
    #[tokio::main(worker_threads = 1)]
    pub async fn nested() {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(async { serve!() }))
    }
}

mod on_smol {
    use super::*;

    pub fn async_io() {
        smol::block_on(async { serve!() })
    }

    pub fn futures_lite() {
        smol::future::block_on(async { serve!() })
    }

    pub fn executor() {
        smol::block_on(smol::Executor::new().run(async { serve!() }))
    }

    /// The global executor's thread has a block_on of its own.
    pub fn global() {
        smol::block_on(smol::spawn(Yield(false)));
        POLLS.store(0, SeqCst);
        smol::block_on(async { serve!() })
    }

    pub fn many() {
        look_up!(smol::block_on)
    }
}

fn on_async_std() {
    async_std::task::block_on(async { serve!() })
}

fn on_futures() {
    futures::executor::block_on(async { serve!() })
}

macro_rules! scenes {
    ($($scene:path),*) => { [$((stringify!($scene), $scene as fn())),*] };
}

fn main() {
    let scenes = scenes!(
        on_tokio::multi_thread,
        on_tokio::current_thread,
        on_tokio::handle,
        on_tokio::local_set,
        on_tokio::run_until,
        on_tokio::boxed,
        on_tokio::many,
        on_tokio::panics,
        on_tokio::starved,
        on_tokio::plumbing,
        on_tokio::nested,
        on_smol::async_io,
        on_smol::futures_lite,
        on_smol::executor,
        on_smol::global,
        on_smol::many,
        on_async_std,
        on_futures
    );
    let (sender, alarms) = channel();
    *ALARMS.lock().unwrap() = Some(sender);
    std::thread::spawn(move || {
        for (delay, waker) in alarms {
            std::thread::sleep(delay);
            waker.wake();
        }
    });
    for name in std::env::args().skip(1) {
        scenes.iter().find(|scene| scene.0 == name).unwrap().1();
        let totals = [&CALLS, &POLLS, &LIFE_NS, &BUSY_NS, &QUERY_NS, &REPLY_NS].map(|total| total.swap(0, SeqCst));
        eprintln!("truth {name} {totals:?}");
    }
}
