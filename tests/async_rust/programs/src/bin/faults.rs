//! Scenes for `dowse async`. Each prints what it measured itself, as lines of a name and a number.
use std::future::{pending, Future};
use std::io::stdin;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{env, ptr, thread};

use tokio::sync::{mpsc, oneshot};
use tokio::{runtime, task, time};

static QUERY_NS: AtomicU64 = AtomicU64::new(0);
static READ_NS: AtomicU64 = AtomicU64::new(0);
static CRUNCH_NS: AtomicU64 = AtomicU64::new(0);
static STARVED_NS: AtomicU64 = AtomicU64::new(0);

fn add_since(sum: &AtomicU64, start: Instant) {
    sum.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[inline(never)]
fn read_file(length: Duration) {
    let start = Instant::now();
    thread::sleep(length);
    add_since(&READ_NS, start);
}

#[inline(never)]
fn crunch(rounds: u64) {
    let start = Instant::now();
    for round in 0..rounds {
        unsafe { ptr::read_volatile(&round) };
    }
    add_since(&CRUNCH_NS, start);
}

async fn db_query() {
    time::sleep(ms(100)).await; // The slow await.
    read_file(ms(20));
}

async fn handle() {
    let start = Instant::now();
    db_query().await; // The query.
    add_since(&QUERY_NS, start);
}

async fn starved(spawned: Instant) {
    add_since(&STARVED_NS, spawned);
}

async fn hog() {
    let other = tokio::spawn(starved(Instant::now()));
    crunch(200_000_000);
    other.await.unwrap();
}

async fn produce(queue: mpsc::Sender<u32>) {
    for number in 0..5 {
        time::sleep(ms(2)).await;
        queue.send(number).await.unwrap();
        queue.reserve().await.unwrap();
    }
    time::sleep(ms(2)).await;
}

async fn consume(mut queue: mpsc::Receiver<u32>) {
    while queue.recv().await.is_some() {}
}

async fn listen(bell: oneshot::Receiver<()>) {
    bell.await.unwrap();
}

async fn idle() {
    pending::<()>().await;
}

async fn faults() {
    for each in (0..4).map(|_| tokio::spawn(handle())).collect::<Vec<_>>() {
        each.await.unwrap();
    }
    tokio::spawn(hog()).await.unwrap();

    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(produce(sender));
    tokio::spawn(consume(receiver)).await.unwrap();

    let (button, bell) = oneshot::channel();
    let listener = tokio::spawn(listen(bell));
    let idlers: Vec<_> = (0..3).map(|_| tokio::spawn(idle())).collect();
    task::spawn_blocking(|| thread::sleep(ms(15))).await.unwrap();
    time::sleep(ms(2)).await;
    let ringer = thread::Builder::new().name("ringer".into());
    ringer.spawn(|| button.send(())).unwrap();
    listener.await.unwrap();
    for each in idlers {
        each.abort();
        each.await.unwrap_err();
    }
}

async fn hang() {
    println!("stuck 1");
    read_file(ms(1_000_000));
}

async fn spin() {
    println!("stuck 1");
    crunch(u64::MAX);
}

async fn stuck() {
    tokio::spawn(idle());
    tokio::spawn(hang());
    tokio::spawn(spin());
    pending::<()>().await;
}

/// Its one poll lasts until a line comes, and a little longer.
async fn hold() {
    println!("held 1");
    stdin().read_line(&mut String::new()).unwrap();
    read_file(ms(200));
}

async fn held() {
    tokio::spawn(hold()).await.unwrap();
}

async fn tick() {
    loop {
        time::sleep(ms(5)).await;
    }
}

async fn serve() {
    for _ in 0..3 {
        tokio::spawn(tick());
    }
    time::sleep(ms(10)).await;
    println!("ready 1");
    pending::<()>().await;
}

/// Is polled once more than its number says.
struct Turns(u32);

impl Future for Turns {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if self.0 == 0 {
            return Poll::Ready(());
        }
        self.0 -= 1;
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

async fn churn() {
    Turns(999).await;
}

async fn storm() {
    let start = Instant::now();
    for each in (0..100).map(|_| tokio::spawn(churn())).collect::<Vec<_>>() {
        each.await.unwrap();
    }
    println!("storm {}", start.elapsed().as_nanos());
}

/// Its tasks are polled inside the polls of the block_on.
async fn nest() {
    task::spawn_local(handle()).await.unwrap();
}

fn main() {
    let alone = || runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let pool = || runtime::Builder::new_multi_thread().worker_threads(3).enable_time().build().unwrap();
    let start = Instant::now();
    match env::args().nth(1).unwrap().as_str() {
        "faults" => alone().block_on(faults()),
        "pool" => pool().block_on(faults()),
        "stuck" => pool().block_on(stuck()),
        "held" => pool().block_on(held()),
        "serve" => pool().block_on(serve()),
        "storm" => alone().block_on(storm()),
        "nest" => task::LocalSet::new().block_on(&alone(), nest()),
        other => panic!("no scene is called {other}"),
    }
    println!("all {}", start.elapsed().as_nanos());
    for (name, sum) in [("query", &QUERY_NS), ("read", &READ_NS), ("crunch", &CRUNCH_NS), ("starved", &STARVED_NS)] {
        println!("{name} {}", sum.load(Relaxed));
    }
}
