use std::future::pending;

use tokio::runtime::Builder;
use tokio::task::{spawn, spawn_blocking, spawn_local, yield_now, JoinSet, LocalSet};

use crate::tally::Ticket;
use crate::task;

fn chore() -> impl FnOnce() {
    || Ticket::new(concat!(module_path!(), "::chore")).finish_in_one_poll()
}

async fn brief(ticket: Ticket) {
    ticket.counting(yield_now()).await
}

async fn in_set(ticket: Ticket) {
    ticket.counting(yield_now()).await
}

async fn local(ticket: Ticket) {
    ticket.counting(yield_now()).await
}

async fn large(ticket: Ticket, ballast: [u8; 20000]) {
    ticket.counting(yield_now()).await;
    assert_eq!(ballast.iter().max(), Some(&1));
}

async fn never_polled(ticket: Ticket) {
    ticket.counting(pending()).await
}

async fn spawn_each(rounds: usize) {
    let mut set = JoinSet::new();
    for _ in 0..rounds {
        set.spawn(task!(in_set));
        spawn(task!(brief)).await.unwrap();
        spawn(task!(large, [1; 20000])).await.unwrap();
        spawn(task!(brief)).await.unwrap();
        spawn_local(task!(local)).await.unwrap();
        spawn_blocking(chore()).await.unwrap();
    }
    while set.join_next().await.is_some() {}
}

pub fn run(rounds: usize) {
    for mut builder in [Builder::new_multi_thread(), Builder::new_current_thread()] {
        LocalSet::new().block_on(&builder.build().unwrap(), spawn_each(rounds));
    }
    let idle = Builder::new_current_thread().build().unwrap();
    for _ in 0..rounds {
        idle.spawn(task!(never_polled));
    }
}
