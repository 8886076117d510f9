//! Waits of known length in every shape that a chain must follow. It times them and counts its tasks and polls itself.
//! Usage: planted multi|current|smol [CROWD]. With CROWD it only keeps that many tasks alive, until stdin ends.
use std::collections::BTreeMap;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, Semaphore};
use tracing::Instrument;

static ON_SMOL: AtomicBool = AtomicBool::new(false);
static TRUTHS: Mutex<BTreeMap<(&str, &str), u64>> = Mutex::new(BTreeMap::new());

fn add(what: &'static str, name: &'static str, amount: u64) {
    *TRUTHS.lock().unwrap().entry((what, name)).or_default() += amount;
}

/// Times a scope, even one that is cancelled.
struct Span(&'static str, Instant);

fn span(name: &'static str) -> Span {
    Span(name, Instant::now())
}

impl Drop for Span {
    fn drop(&mut self) {
        add("ns", self.0, self.1.elapsed().as_nanos() as u64);
    }
}

/// Made just before a task is spawned, and dropped as it ends.
fn life(task: &'static str) -> Span {
    add("spawned", task, 1);
    span(task)
}

/// Counts the polls that leave a task suspended. Where a task has branches, only one that outlasts the others counts.
struct Counted<F>(Option<&'static str>, F);

impl<F: Future> Future for Counted<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        let task = self.0;
        // SAFETY: the field is never moved.
        let result = unsafe { self.map_unchecked_mut(|counted| &mut counted.1) }.poll(context);
        if let (Some(task), Poll::Pending) = (task, &result) {
            add("suspended", task, 1);
        }
        result
    }
}

async fn pause(task: Option<&'static str>, ms: u64) {
    if ON_SMOL.load(Relaxed) {
        Counted(task, smol::Timer::after(Duration::from_millis(ms))).await;
    } else {
        Counted(task, tokio::time::sleep(Duration::from_millis(ms))).await;
    }
}

enum Task {
    Tokio(tokio::task::JoinHandle<()>),
    Smol(smol::Task<()>),
}

fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Task {
    if ON_SMOL.load(Relaxed) {
        Task::Smol(smol::spawn(future))
    } else {
        Task::Tokio(tokio::spawn(future))
    }
}

async fn finish(tasks: Vec<Task>) {
    for task in tasks {
        match task {
            Task::Tokio(task) => Counted(Some("run"), task).await.unwrap(),
            Task::Smol(task) => Counted(Some("run"), task).await,
        }
    }
}

async fn cancel(task: Task) {
    match task {
        Task::Tokio(task) => {
            task.abort();
            Counted(Some("run"), task).await.unwrap_err();
        }
        Task::Smol(task) => assert!(Counted(Some("run"), task.cancel()).await.is_none()),
    }
}

macro_rules! waits {
    ($($name:ident: $ms:literal, $task:expr;)*) => {$(
        async fn $name() {
            let _span = span(stringify!($name));
            pause($task, $ms).await;
        }
    )*};
}

waits! {
    check_session: 30, Some("handle");
    db_query: 90, Some("handle");
    behind_box: 70, Some("boxing");
    too_slow: 60_000, Some("timing_out");
    loser: 60_000, None;
    winner: 80, Some("selecting");
    longer: 110, Some("joining");
    shorter: 40, None;
    within_span: 50, Some("instrumented");
    in_block_on: 60, Some("run");
}

async fn handle(_life: Span) {
    check_session().await;
    db_query().await;
}

async fn twice(_life: Span) {
    let first = span("first line");
    pause(Some("twice"), 40).await; // first line
    drop(first);
    let _second = span("second line");
    pause(Some("twice"), 80).await; // second line
}

async fn boxing(_life: Span, hidden: Pin<Box<dyn Future<Output = ()> + Send>>) {
    hidden.await;
}

async fn timing_out(_life: Span) {
    if ON_SMOL.load(Relaxed) {
        smol::future::or(pause(None, 100), too_slow()).await;
    } else {
        // Unlike or(), a timeout polls its value once more as it expires.
        tokio::time::timeout(Duration::from_millis(100), too_slow()).await.unwrap_err();
        *TRUTHS.lock().unwrap().get_mut(&("suspended", "timing_out")).unwrap() -= 1;
    }
}

async fn selecting(_life: Span) {
    tokio::select! {
        biased;
        _ = winner() => {}
        _ = loser() => {}
    }
}

async fn joining(_life: Span) {
    tokio::join!(longer(), shorter());
}

async fn instrumented(_life: Span) {
    within_span().instrument(tracing::info_span!("request")).await;
}

async fn forgotten(_life: Span) {
    pause(Some("forgotten"), 60_000).await;
}

#[inline(never)]
fn blocking_call() {
    let _span = span("blocking_call");
    std::thread::sleep(Duration::from_millis(120));
}

async fn blocker(_life: Span) {
    pause(Some("blocker"), 20).await;
    blocking_call();
}

#[inline(never)]
fn compute() {
    let span = span("compute");
    while span.1.elapsed() < Duration::from_millis(150) {
        (0..10_000).for_each(|number| _ = std::hint::black_box(number));
    }
}

/// The task that it wakes is next on the same thread, and so is queued until it has computed.
async fn hog(_life: Span, victim: oneshot::Sender<Span>) {
    pause(Some("hog"), 50).await;
    victim.send(span("queued")).ok();
    compute();
}

async fn starved(_life: Span, message: oneshot::Receiver<Span>) {
    Counted(Some("starved"), message).await.unwrap();
}

async fn scenes() {
    let forgotten: Vec<_> = (0..5).map(|_| spawn(forgotten(life("forgotten")))).collect();
    let mut tasks: Vec<_> = (0..20).map(|_| spawn(handle(life("handle")))).collect();
    for _ in 0..3 {
        tasks.push(spawn(twice(life("twice"))));
        tasks.push(spawn(boxing(life("boxing"), Box::pin(behind_box()))));
        tasks.push(spawn(timing_out(life("timing_out"))));
        tasks.push(spawn(selecting(life("selecting"))));
        tasks.push(spawn(joining(life("joining"))));
        tasks.push(spawn(instrumented(life("instrumented"))));
    }
    finish(tasks).await;
    for task in forgotten {
        cancel(task).await;
    }
    in_block_on().await;
    finish(vec![spawn(blocker(life("blocker")))]).await;
    let (sender, receiver) = oneshot::channel();
    finish(vec![spawn(starved(life("starved"), receiver)), spawn(hog(life("hog"), sender))]).await;
}

static ARRIVED: AtomicUsize = AtomicUsize::new(0);

async fn one_of_many(_life: Span, gate: Arc<Semaphore>) {
    ARRIVED.fetch_add(1, Relaxed);
    Counted(Some("one_of_many"), gate.acquire()).await.unwrap_err();
}

async fn crowd(count: usize) {
    let gate = Arc::new(Semaphore::new(0));
    let tasks = (0..count).map(|_| spawn(one_of_many(life("one_of_many"), gate.clone()))).collect();
    while ARRIVED.load(Relaxed) < count {
        pause(Some("run"), 10).await;
    }
    println!("all are alive");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    gate.close();
    finish(tasks).await;
}

async fn run(count: Option<usize>) {
    let _life = life("run");
    match count {
        Some(count) => crowd(count).await,
        None => scenes().await,
    }
}

fn main() {
    let executor = std::env::args().nth(1).expect("an executor");
    let future = run(std::env::args().nth(2).map(|count| count.parse().expect("a count")));
    ON_SMOL.store(executor == "smol", Relaxed);
    match executor.as_str() {
        "smol" => smol::block_on(future),
        "current" => tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future),
        _ => tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_time()
            .build()
            .unwrap()
            .block_on(future),
    }
    for ((what, name), amount) in TRUTHS.lock().unwrap().iter() {
        println!("truth,{what},{name},{amount}");
    }
}
