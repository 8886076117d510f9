//! A small web service with three faults: a slow await, a blocking call, and a task that starves its worker.
//! Usage: svc [PORT]. It prints its URL, serves on loopback until /quit is asked for, and prints what it measured.
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::{extract::State, routing::get, Router};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, Notify};
use tokio::time::{sleep, timeout};

mod truth;
use truth::Truth;

static HANDLE: Truth = Truth::new();
static CHECK_SESSION: Truth = Truth::new();
static DB_QUERY: Truth = Truth::new();
static READ_LEDGER: Truth = Truth::new();
static REBUILD_INDEX: Truth = Truth::new();
static MESSAGE: Truth = Truth::new();

struct Visit {
    sent: Instant,
    reply: Option<oneshot::Sender<u64>>,
}

type Visits = mpsc::Sender<Visit>;

/// An actor.
async fn count_visits(mut visits: mpsc::Receiver<Visit>) {
    let mut count = 0;
    while let Some(visit) = visits.recv().await {
        MESSAGE.add(visit.sent);
        count += 1;
        if let Some(reply) = visit.reply {
            reply.send(count).ok();
        }
    }
}

async fn record_visit(visits: &Visits) -> u64 {
    let (reply, count) = oneshot::channel();
    visits.send(Visit { sent: Instant::now(), reply: Some(reply) }).await.ok();
    count.await.unwrap_or(0)
}

async fn check_session() {
    let start = Instant::now();
    sleep(Duration::from_millis(4)).await;
    CHECK_SESSION.add(start);
}

/// The slow await.
async fn db_query() -> &'static str {
    let start = Instant::now();
    sleep(Duration::from_millis(40)).await;
    DB_QUERY.add(start);
    "Ada"
}

async fn handle(State(visits): State<Visits>) -> String {
    let start = Instant::now();
    check_session().await;
    let name = timeout(Duration::from_secs(5), db_query()).await.unwrap_or("nobody");
    let count = record_visit(&visits).await;
    HANDLE.add(start);
    format!("{name} is visitor {count}\n")
}

/// The blocking call: it stands for a synchronous client.
#[inline(never)]
fn read_ledger() -> u64 {
    let start = Instant::now();
    std::thread::sleep(Duration::from_millis(30));
    READ_LEDGER.add(start);
    42
}

async fn invoice() -> String {
    sleep(Duration::from_millis(100)).await;
    format!("{} due\n", read_ledger())
}

#[inline(never)]
fn rebuild_index() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(200) {
        black_box((0..100_000u64).fold(0u64, |hash, word| black_box(hash.rotate_left(5) ^ word)));
    }
    REBUILD_INDEX.add(start);
}

/// Starves its worker: the actor that it wakes is next on the same thread, and it then computes without yielding.
async fn reindex(visits: Visits) {
    visits.send(Visit { sent: Instant::now(), reply: None }).await.ok();
    rebuild_index();
}

async fn start_reindex(State(visits): State<Visits>) -> &'static str {
    sleep(Duration::from_millis(800)).await;
    tokio::spawn(reindex(visits)).await.ok();
    "done\n"
}

async fn health() -> &'static str {
    "ok\n"
}

#[tokio::main(worker_threads = 2)]
async fn serve() -> std::io::Result<()> {
    let port = std::env::args().nth(1).map_or(0, |port| port.parse().expect("a port"));
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("http://{}", listener.local_addr()?);

    let (visits, inbox) = mpsc::channel(1024);
    tokio::spawn(count_visits(inbox));
    let quit = Arc::new(Notify::new());
    let asked_to_quit = quit.clone();
    let routes = Router::new()
        .route("/user", get(handle))
        .route("/invoice", get(invoice))
        .route("/reindex", get(start_reindex))
        .route("/health", get(health))
        .route("/quit", get(|| async move { quit.notify_one() }))
        .with_state(visits);
    axum::serve(listener, routes).with_graceful_shutdown(async move { asked_to_quit.notified().await }).await
}

fn main() -> std::io::Result<()> {
    serve()?;
    HANDLE.print("handle");
    CHECK_SESSION.print("check_session");
    DB_QUERY.print("db_query");
    READ_LEDGER.print("read_ledger");
    REBUILD_INDEX.print("rebuild_index");
    MESSAGE.print("message");
    Ok(())
}
