use std::future::pending;

use async_std::task::{block_on, spawn, spawn_blocking, yield_now};

use crate::tally::Ticket;
use crate::task;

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
            let ticket = Ticket::new(concat!(module_path!(), "::run"));
            spawn_blocking(move || ticket.finish_in_one_poll()).await;
        }
    });
}
