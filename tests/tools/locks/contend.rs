//! As contend.c, for the locks of Rust's standard library and of parking_lot.
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{mpsc, Condvar, Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

static STD_MUTEX: Mutex<()> = Mutex::new(());
static STD_RWLOCK: RwLock<()> = RwLock::new(());
static STD_RETAKEN: Mutex<()> = Mutex::new(());
static STD_CONDVAR: Condvar = Condvar::new();
static LOT_MUTEX: parking_lot::Mutex<()> = parking_lot::const_mutex(());
static LOT_RWLOCK: parking_lot::RwLock<()> = parking_lot::const_rwlock(());
static LOT_RETAKEN: parking_lot::Mutex<()> = parking_lot::const_mutex(());
static LOT_CONDVAR: parking_lot::Condvar = parking_lot::Condvar::new();

const SYS_FUTEX: &str = if cfg!(target_arch = "x86_64") {
    "202 "
} else {
    "98 "
};

fn send(mut socket: &UnixStream, number: u64) {
    socket.write_all(&number.to_ne_bytes()).unwrap();
}

fn receive(mut socket: &UnixStream) -> u64 {
    let mut bytes = [0; 8];
    socket.read_exact(&mut bytes).unwrap();
    u64::from_ne_bytes(bytes)
}

/// Returns once the thread sleeps in a futex call that starts with `arguments`.
fn await_sleep(tid: u64, arguments: &str) {
    let (path, wanted) = (
        format!("/proc/self/task/{tid}/syscall"),
        format!("{SYS_FUTEX}{arguments}"),
    );
    while !std::fs::read_to_string(&path).unwrap().starts_with(&wanted) {
        thread::sleep(Duration::from_micros(200));
    }
}

fn nap() -> u128 {
    let start = Instant::now();
    thread::sleep(Duration::from_millis(1));
    start.elapsed().as_nanos()
}

#[inline(never)]
fn waiter(socket: &UnixStream, rounds: u32, take: &dyn Fn()) {
    let task = std::fs::read_link("/proc/thread-self").unwrap();
    send(
        socket,
        task.file_name().unwrap().to_str().unwrap().parse().unwrap(),
    );
    for _ in 0..rounds {
        receive(socket);
        let start = Instant::now();
        take();
        send(socket, start.elapsed().as_nanos() as u64);
    }
}

/// `release` is given the guard and the waiter, and returns the least that the wait can have taken.
#[inline(never)]
fn holder<G>(
    name: &str,
    rounds: u32,
    hold: fn() -> G,
    release: &dyn Fn(G, u64) -> u128,
    take: impl Fn() + Send + 'static,
) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    thread::spawn(move || waiter(&theirs, rounds, &take));
    let tid = receive(&ours);
    let (mut least, mut most) = (0, 0);
    for _ in 0..rounds {
        let guard = hold();
        send(&ours, 0);
        await_sleep(tid, "");
        least += release(guard, tid);
        most += receive(&ours);
    }
    println!("{name} {rounds} {least} {most}");
}

fn release<G>(guard: G, _: u64) -> u128 {
    let least = nap();
    drop(guard);
    least
}

fn contend_for_std() {
    holder(
        "STD_MUTEX",
        3,
        || STD_MUTEX.lock(),
        &release,
        || drop(STD_MUTEX.lock()),
    );
    holder(
        "STD_RWLOCK",
        4,
        || STD_RWLOCK.write(),
        &release,
        || drop(STD_RWLOCK.read()),
    );
    holder(
        "STD_RWLOCK",
        5,
        || STD_RWLOCK.read(),
        &release,
        || drop(STD_RWLOCK.write()),
    );
    let notify = |(), tid| {
        let guard = STD_RETAKEN.lock();
        STD_CONDVAR.notify_one();
        await_sleep(tid, &format!("{:p} ", &STD_RETAKEN));
        release(guard, tid)
    };
    holder(
        "STD_RETAKEN",
        6,
        || (),
        &notify,
        || drop(STD_CONDVAR.wait(STD_RETAKEN.lock().unwrap())),
    );

    let (sender, receiver) = mpsc::channel();
    let send = |(), _| {
        let least = nap();
        sender.send(()).unwrap();
        least
    };
    holder("channel", 7, || (), &send, move || receiver.recv().unwrap());
}

fn contend_for_parking_lot() {
    holder(
        "LOT_MUTEX",
        8,
        || LOT_MUTEX.lock(),
        &release,
        || drop(LOT_MUTEX.lock()),
    );
    holder(
        "LOT_RWLOCK",
        2,
        || LOT_RWLOCK.write(),
        &release,
        || drop(LOT_RWLOCK.read()),
    );
    holder(
        "LOT_RWLOCK",
        3,
        || LOT_RWLOCK.read(),
        &release,
        || drop(LOT_RWLOCK.write()),
    );
    let upgrade = || {
        drop(parking_lot::RwLockUpgradableReadGuard::upgrade(
            LOT_RWLOCK.upgradable_read(),
        ))
    };
    holder("LOT_RWLOCK", 5, || LOT_RWLOCK.read(), &release, upgrade);
    let notify = |(), tid| {
        let guard = LOT_RETAKEN.lock();
        LOT_CONDVAR.notify_one();
        release(guard, tid)
    };
    holder(
        "LOT_RETAKEN",
        4,
        || (),
        &notify,
        || LOT_CONDVAR.wait(&mut LOT_RETAKEN.lock()),
    );
}

fn main() {
    contend_for_std();
    contend_for_parking_lot();
}
