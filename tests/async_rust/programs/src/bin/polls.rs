//! Two tasks that do little but get polled, on one thread, for bench/async_tasks.py.
//! Usage: polls tokio|smol yield|channel ROUNDS
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::sync::mpsc::{unbounded_channel, UnboundedReceiver, UnboundedSender};

struct Yield(bool);

impl Future for Yield {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

struct Peer {
    to: UnboundedSender<()>,
    from: UnboundedReceiver<()>,
}

async fn round(peer: &mut Option<Peer>) {
    match peer {
        Some(peer) => {
            peer.from.recv().await;
            peer.to.send(()).ok();
        }
        None => Yield(false).await,
    }
}

async fn player(mut peer: Option<Peer>, rounds: u32) {
    for _ in 0..rounds {
        round(&mut peer).await;
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let rounds = arguments[3].parse().expect("a number of rounds");
    let ((ping, pings), (pong, pongs)) = (unbounded_channel(), unbounded_channel());
    ping.send(()).unwrap();
    // The second gets the first message, so each waits once in every round but that one.
    let peers = [Peer { to: ping, from: pongs }, Peer { to: pong, from: pings }];
    let players = peers.map(|peer| player((arguments[2] == "channel").then_some(peer), rounds));

    let start = Instant::now();
    if arguments[1] == "smol" {
        let executor = smol::Executor::new();
        let [first, second] = players.map(|player| executor.spawn(player));
        smol::block_on(executor.run(smol::future::zip(first, second)));
    } else {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for task in players.map(|player| runtime.spawn(player)) {
            runtime.block_on(task).unwrap();
        }
    }
    println!("ns: {}", start.elapsed().as_nanos());
}
