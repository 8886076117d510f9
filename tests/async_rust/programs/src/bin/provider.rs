//! Scenes for the async provider. Each task counts its own polls and its end, and the totals are printed by name.
use std::collections::BTreeMap;
use std::future::Future;
use std::io::BufRead;
use std::os::unix::process::CommandExt;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::sleep;

#[derive(Default)]
struct Tally {
    spawned: AtomicU64,
    polls: AtomicU64,
    finished: AtomicU64,
    dropped: AtomicU64,
    busy_ns: AtomicU64,
    idle_ns: AtomicU64,
}

static TALLIES: Mutex<BTreeMap<&str, &Tally>> = Mutex::new(BTreeMap::new());

struct Counted {
    future: Pin<Box<dyn Future<Output = ()> + Send>>,
    tally: &'static Tally,
    left: Option<Instant>,
}

impl Counted {
    fn poll(&mut self, context: &mut Context) -> Poll<()> {
        let start = Instant::now();
        self.tally.polls.fetch_add(1, Relaxed);
        if let Some(left) = self.left {
            self.tally.idle_ns.fetch_add((start - left).as_nanos() as u64, Relaxed);
        }
        let result = self.future.as_mut().poll(context);
        let end = Instant::now();
        self.left = Some(end);
        self.tally.busy_ns.fetch_add((end - start).as_nanos() as u64, Relaxed);
        self.tally.finished.fetch_add(result.is_ready().into(), Relaxed);
        result
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.tally.dropped.fetch_add(1, Relaxed);
    }
}

/// A type of future for each name, so that each is a kind of task.
macro_rules! kinds {
    ($($name:ident)*) => {$(
        struct $name(Counted);

        impl $name {
            fn new(future: impl Future<Output = ()> + Send + 'static) -> Self {
                let mut tallies = TALLIES.lock().unwrap();
                let tally = *tallies.entry(stringify!($name)).or_insert_with(|| Box::leak(Box::default()));
                tally.spawned.fetch_add(1, Relaxed);
                Self(Counted { future: Box::pin(future), tally, left: None })
            }
        }

        impl Future for $name {
            type Output = ();

            fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
                // Else the compiler would merge the kinds.
                std::hint::black_box(stringify!($name));
                self.0.poll(context)
            }
        }
    )*};
}

kinds!(Brief Parent Ping Pong Restless Aborted Hasty Panicking Parked Sleeper Blocker Local Outer Inner);

/// Wakes its task during the poll.
async fn stay_ready() {
    let mut is_first = true;
    std::future::poll_fn(|context| {
        if !std::mem::take(&mut is_first) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

async fn rally(rounds: u64) {
    let (to_pong, mut from_ping) = mpsc::channel(1);
    let (to_ping, mut from_pong) = mpsc::channel(1);
    let pong = tokio::spawn(Pong::new(async move {
        while from_ping.recv().await.is_some() {
            to_ping.send(()).await.unwrap();
        }
    }));
    let ping = tokio::spawn(Ping::new(async move {
        for _ in 0..rounds {
            to_pong.send(()).await.unwrap();
            from_pong.recv().await.unwrap();
        }
    }));
    ping.await.unwrap();
    pong.await.unwrap();
}

/// An abort that comes during the last poll is too late.
async fn abort_in_poll(is_last: bool) {
    let (sender, receiver) = tokio::sync::oneshot::channel::<JoinHandle<()>>();
    let (alive, ended) = tokio::sync::oneshot::channel::<()>();
    let task = tokio::spawn(Hasty::new(async move {
        let _alive = alive;
        receiver.await.unwrap().abort();
        if !is_last {
            std::future::pending().await
        }
    }));
    sender.send(task).unwrap();
    ended.await.unwrap_err();
}

async fn breed(rounds: u64) {
    for round in 0..rounds {
        tokio::spawn(Brief::new(async {})).await.unwrap();
        let victim = tokio::spawn(Aborted::new(async move {
            loop {
                if round % 2 == 0 {
                    stay_ready().await;
                } else {
                    std::future::pending::<()>().await;
                }
            }
        }));
        for _ in 0..round % 5 {
            stay_ready().await;
        }
        victim.abort();
        victim.await.unwrap_err();
        abort_in_poll(round % 3 == 0).await;
        if round % 50 == 0 {
            let quietly = async { std::panic::resume_unwind(Box::new(())) };
            tokio::spawn(Panicking::new(quietly)).await.unwrap_err();
        }
    }
}

async fn stress(rounds: u64) {
    let mut handles = Vec::new();
    for _ in 0..3 {
        handles.push(tokio::spawn(Parent::new(breed(rounds))));
        handles.push(tokio::spawn(Parent::new(rally(rounds))));
        handles.push(tokio::spawn(Restless::new(async move {
            for _ in 0..rounds {
                stay_ready().await;
            }
        })));
        tokio::spawn(Parked::new(std::future::pending()));
    }
    for handle in handles {
        handle.await.unwrap();
    }
}

async fn park(count: u64) {
    let (sender, mut receiver) = mpsc::channel::<()>(1);
    for _ in 0..count {
        let sender = sender.clone();
        tokio::spawn(Parked::new(async move {
            drop(sender);
            std::future::pending().await
        }));
    }
    drop(sender);
    receiver.recv().await;
}

fn block(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// The sleeper's timer fires after 100 ms, but it cannot run while the only thread is blocked.
async fn planted() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let sleeper = tokio::spawn(Sleeper::new(async { receiver.await.unwrap() }));
    tokio::spawn(Blocker::new(async {
        sleep(Duration::from_millis(100)).await;
        sender.send(()).unwrap();
        let woken = Instant::now();
        block(100);
        println!("queued {}", woken.elapsed().as_nanos());
    }));
    sleeper.await.unwrap();
}

async fn nested() {
    tokio::task::spawn_blocking(|| block(1)).await.unwrap();
    let local = tokio::task::LocalSet::new();
    let spawning = async { tokio::task::spawn_local(Local::new(stay_ready())).await.unwrap() };
    local.run_until(spawning).await;
    let outer = Outer::new(async {
        tokio::task::block_in_place(|| {
            let inner = runtime(0);
            inner.block_on(inner.spawn(Inner::new(async { block(100) }))).unwrap();
        })
    });
    tokio::spawn(outer).await.unwrap();
}

fn runtime(workers: usize) -> Runtime {
    let mut builder = match workers {
        0 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.worker_threads(workers.max(1)).enable_time().build().unwrap()
}

fn print_tallies() {
    for (name, tally) in TALLIES.lock().unwrap().iter() {
        let Tally { spawned, polls, finished, dropped, busy_ns, idle_ns } = tally;
        println!("truth {name} {spawned:?} {polls:?} {finished:?} {dropped:?} {busy_ns:?} {idle_ns:?}");
    }
}

/// provider SCENE WORKERS COUNT
fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let runtime = runtime(arguments[2].parse().unwrap());
    let count = arguments[3].parse().unwrap();
    let start = Instant::now();
    match arguments[1].as_str() {
        "stress" => runtime.block_on(stress(count)),
        "rally" => runtime.block_on(rally(count)),
        "park" => runtime.block_on(park(count)),
        "quit" => {
            runtime.block_on(park(count));
            block(100);
            println!("elapsed {}", start.elapsed().as_nanos());
            let error = std::process::Command::new("sleep").arg("0.5").exec();
            panic!("{error}");
        }
        "planted" => runtime.block_on(planted()),
        "nested" => runtime.block_on(nested()),
        "later" => {
            runtime.block_on(park(count));
            println!("ready");
            std::io::stdin().lock().lines().next();
            runtime.block_on(rally(count));
        }
        scene => panic!("no scene {scene}"),
    }
    println!("elapsed {}", start.elapsed().as_nanos());
    drop(runtime);
    print_tallies();
}
