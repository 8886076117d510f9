use std::future::pending;

use async_std::task::{block_on, spawn, spawn_blocking, yield_now};

use crate::tally::Ticket;
use crate::task;

fn chore() -> impl FnOnce() {
    || Ticket::new(concat!(module_path!(), "::chore")).finish_in_one_poll()
}

async fn brief(ticket: Ticket) {
    ticket.counting(yield_now()).await
}

async fn parked(ticket: Ticket) {
    ticket.counting(pending()).await
}

pub fn run(rounds: usize) {
    block_on(async {
        for _ in 0..rounds {
            let waiting = spawn(task!(parked));
            spawn(task!(brief)).await;
            waiting.cancel().await;
            spawn_blocking(chore()).await;
        }
    });
}
