use std::collections::BTreeMap;
use std::future::Future;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};

#[derive(Default)]
struct Counts {
    spawned: u64,
    finished: u64,
    cancelled: u64,
    polls: u64,
}

static COUNTS: Mutex<Option<BTreeMap<&str, Counts>>> = Mutex::new(None);

fn count(name: &'static str, change: impl FnOnce(&mut Counts)) {
    change(COUNTS.lock().unwrap().get_or_insert_with(BTreeMap::new).entry(name).or_default());
}

/// Stands for a task, from its spawn to the drop of its future.
pub struct Ticket {
    name: &'static str,
    is_finished: bool,
}

impl Ticket {
    pub fn new(name: &'static str) -> Self {
        count(name, |counts| counts.spawned += 1);
        Ticket { name, is_finished: false }
    }

    /// The task's whole work.
    pub fn counting<F: Future<Output = ()>>(self, work: F) -> Counting<F> {
        Counting { ticket: self, work: Box::pin(work) }
    }

    pub fn finish_in_one_poll(mut self) {
        count(self.name, |counts| counts.polls += 1);
        self.is_finished = true;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        count(self.name, |counts| *if self.is_finished { &mut counts.finished } else { &mut counts.cancelled } += 1);
    }
}

pub struct Counting<F> {
    ticket: Ticket,
    work: Pin<Box<F>>,
}

impl<F: Future<Output = ()>> Future for Counting<F> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        count(self.ticket.name, |counts| counts.polls += 1);
        // A panic finishes it too.
        self.ticket.is_finished = true;
        let result = self.work.as_mut().poll(context);
        self.ticket.is_finished = result.is_ready();
        result
    }
}

/// Waits until every task has ended, and prints `name spawned finished cancelled polls` for each kind.
pub fn print() {
    let has_ended = |counts: &Counts| counts.spawned == counts.finished + counts.cancelled;
    while !COUNTS.lock().unwrap().iter().flatten().all(|(_, counts)| has_ended(counts)) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    for (name, counts) in COUNTS.lock().unwrap().iter().flatten() {
        println!("truth {name} {} {} {} {}", counts.spawned, counts.finished, counts.cancelled, counts.polls);
    }
}

/// A new task of the function, which is counted under its name.
#[macro_export]
macro_rules! task {
    ($function:ident $(, $argument:expr)*) => {
        $function($crate::tally::Ticket::new(concat!(module_path!(), "::", stringify!($function))) $(, $argument)*)
    };
}
