use std::future::pending;
use std::panic::{catch_unwind, AssertUnwindSafe};

use smol::channel::{bounded, Receiver, Sender};
use smol::future::yield_now;
use smol::{Executor, LocalExecutor};

use crate::tally::Ticket;
use crate::task;

fn chore() -> impl FnOnce() {
    || Ticket::new(concat!(module_path!(), "::chore")).finish_in_one_poll()
}

async fn echo(ticket: Ticket, questions: Receiver<()>, answers: Sender<()>) {
    let work = async {
        while questions.recv().await.is_ok() {
            answers.send(()).await.unwrap();
        }
    };
    ticket.counting(work).await
}

async fn ask(ticket: Ticket) {
    let ((questions, their_questions), (their_answers, answers)) = (bounded(1), bounded(1));
    let echoing = smol::spawn(task!(echo, their_questions, their_answers));
    let work = async {
        for _ in 0..5 {
            questions.send(()).await.unwrap();
            answers.recv().await.unwrap();
        }
        drop(questions);
        echoing.await
    };
    ticket.counting(work).await
}

/// It is cancelled while it is queued or running.
async fn spin(ticket: Ticket) {
    let work = async {
        loop {
            yield_now().await
        }
    };
    ticket.counting(work).await
}

/// Its cancelling races with its end.
async fn brief(ticket: Ticket) {
    ticket.counting(yield_now()).await
}

/// async-task moves a future of this size to the heap.
async fn large(ticket: Ticket, ballast: [u8; 4000]) {
    ticket.counting(yield_now()).await;
    assert_eq!(ballast.iter().max(), Some(&1));
}

async fn parked(ticket: Ticket) {
    ticket.counting(pending()).await
}

async fn never_polled(ticket: Ticket) {
    ticket.counting(pending()).await
}

async fn outlives_executor(ticket: Ticket) {
    ticket.counting(pending()).await
}

async fn panics(ticket: Ticket) {
    let work = async {
        yield_now().await;
        panic!();
    };
    ticket.counting(work).await
}

/// The compiler merges the tasks of these two.
fn twin(ticket: Ticket) -> impl FnOnce() {
    move || ticket.finish_in_one_poll()
}

fn other_twin(ticket: Ticket) -> impl FnOnce() {
    move || ticket.finish_in_one_poll()
}

fn on_threads(rounds: usize) {
    std::env::set_var("SMOL_THREADS", "3");
    smol::block_on(async {
        let askers: Vec<_> = (0..rounds).map(|_| smol::spawn(task!(ask))).collect();
        for (round, asker) in askers.into_iter().enumerate() {
            let (spinning, ending) = (smol::spawn(task!(spin)), smol::spawn(task!(brief)));
            if round % 2 == 0 {
                smol::spawn(task!(large, [1; 4000])).await;
            }
            drop(ending);
            spinning.cancel().await;
            asker.await;
            smol::unblock(task!(twin)).await;
            smol::unblock(task!(other_twin)).await;
            smol::unblock(chore()).await;
        }
    });
}

fn by_hand() {
    let executor = LocalExecutor::new();
    let waiting = executor.spawn(task!(parked));
    executor.spawn(task!(outlives_executor)).detach();
    executor.spawn(task!(panics)).detach();
    while catch_unwind(AssertUnwindSafe(|| executor.try_tick())).unwrap_or(true) {}
    drop(waiting);
    drop(executor.spawn(task!(never_polled)));
    while executor.try_tick() {}

    Executor::new().spawn(task!(never_polled)).detach();
}

pub fn run(rounds: usize) {
    on_threads(rounds);
    (0..rounds).for_each(|_| by_hand());
}
