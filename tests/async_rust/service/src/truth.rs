//! What the service measures about itself, for tests to compare with.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub struct Truth {
    count: AtomicU64,
    ns: AtomicU64,
    longest_ns: AtomicU64,
}

impl Truth {
    pub const fn new() -> Self {
        Self { count: AtomicU64::new(0), ns: AtomicU64::new(0), longest_ns: AtomicU64::new(0) }
    }

    pub fn add(&self, start: Instant) {
        let ns = start.elapsed().as_nanos() as u64;
        self.count.fetch_add(1, Relaxed);
        self.ns.fetch_add(ns, Relaxed);
        self.longest_ns.fetch_max(ns, Relaxed);
    }

    pub fn print(&self, name: &str) {
        let [count, ns, longest_ns] = [&self.count, &self.ns, &self.longest_ns].map(|value| value.load(Relaxed));
        println!("{name} count={count} ns={ns} longest_ns={longest_ns}");
    }
}
