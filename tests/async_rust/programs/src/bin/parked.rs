//! `parked EXECUTOR ALLOCATOR TASKS` parks tasks in a heap that is full of dead ones, and prints how many it has. Then
//! it obeys each line of its input, and answers `ready`.
use std::alloc::{GlobalAlloc, Layout, System};
use std::future::Future;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

const SYSTEM: u8 = 0;
/// Freed memory stays as it was.
const BUMP: u8 = 1;
/// Freed memory is as it was when its task was alive, but for the list that held it. No allocator is so unkind, but a
/// block's next user may write any small number over a task's state.
const REVIVING: u8 = 2;

struct Allocator(AtomicU8);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(AtomicU8::new(SYSTEM));

/// The state of a parked task that has one reference and no handle.
const PARKED_STATE: usize = 1 << 8;

unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        System.alloc(layout)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        System.alloc_zeroed(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.0.load(SeqCst) {
            BUMP => {}
            REVIVING if layout.align() >= 8 && layout.size() >= 48 => {
                for word in std::slice::from_raw_parts_mut(block.cast::<usize>(), 4) {
                    if (2..64).contains(word) {
                        std::ptr::write_volatile(word, PARKED_STATE);
                        break;
                    }
                }
            }
            REVIVING => {}
            _ => System.dealloc(block, layout),
        }
    }
}

struct Gate {
    is_open: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

impl Gate {
    const fn new() -> Self {
        Gate { is_open: AtomicBool::new(false), wakers: Mutex::new(Vec::new()) }
    }

    fn waiting(&self) -> usize {
        self.wakers.lock().unwrap().len()
    }

    fn open(&self) {
        self.is_open.store(true, SeqCst);
        let wakers = std::mem::take(&mut *self.wakers.lock().unwrap());
        wakers.into_iter().for_each(Waker::wake);
    }
}

struct Wait(&'static Gate);

impl Future for Wait {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let mut wakers = self.0.wakers.lock().unwrap();
        if self.0.is_open.load(SeqCst) {
            return Poll::Ready(());
        }
        wakers.push(context.waker().clone());
        Poll::Pending
    }
}

static EARLY: Gate = Gate::new();
static NEVER: Gate = Gate::new();
static LAST: Gate = Gate::new();
static ALIVE: AtomicUsize = AtomicUsize::new(0);
static STUCK: AtomicUsize = AtomicUsize::new(0);
static IS_FREE: AtomicBool = AtomicBool::new(false);

struct Life;

impl Life {
    fn new() -> Self {
        ALIVE.fetch_add(1, SeqCst);
        Life
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, SeqCst);
    }
}

async fn read_request(gate: &'static Gate) {
    Wait(gate).await;
}

async fn write_reply(gate: &'static Gate) {
    Wait(gate).await;
}

async fn connection(gate: &'static Gate, writes: bool, _life: Life) {
    if writes {
        write_reply(gate).await;
    } else {
        read_request(gate).await;
    }
}

async fn janitor(_life: Life) {
    Wait(&LAST).await;
}

async fn brief() {}

fn note_stuck(name: &str) {
    let thread = std::fs::read_link("/proc/thread-self").unwrap();
    println!("{name} {}", thread.file_name().unwrap().to_str().unwrap());
    STUCK.fetch_add(1, SeqCst);
}

async fn stuck(mut socket: UnixStream, _life: Life) {
    note_stuck("stuck");
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}

async fn spinning(_life: Life) {
    note_stuck("spinning");
    while !IS_FREE.load(SeqCst) {
        std::hint::spin_loop();
    }
    Wait(&LAST).await;
}

enum Executor {
    Tokio(tokio::runtime::Handle),
    Local(tokio::sync::mpsc::UnboundedSender<Box<dyn FnOnce() + Send>>),
    Smol(&'static smol::Executor<'static>),
}

impl Executor {
    fn new(name: &str) -> Self {
        if name == "smol" {
            let executor: &smol::Executor = Box::leak(Box::default());
            for _ in 0..3 {
                std::thread::spawn(|| smol::block_on(executor.run(std::future::pending::<()>())));
            }
            return Executor::Smol(executor);
        }
        let runtime = match name {
            "current" | "local" => tokio::runtime::Builder::new_current_thread().build(),
            _ => tokio::runtime::Builder::new_multi_thread().worker_threads(3).build(),
        }
        .unwrap();
        if name == "local" {
            let (sender, mut jobs) = tokio::sync::mpsc::unbounded_channel::<Box<dyn FnOnce() + Send>>();
            let serve = async move {
                while let Some(job) = jobs.recv().await {
                    job();
                }
            };
            std::thread::spawn(move || tokio::task::LocalSet::new().block_on(&runtime, serve));
            return Executor::Local(sender);
        }
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Executor::Tokio(handle)
    }

    /// The result cancels the task, or with `false` detaches it.
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) -> Box<dyn FnOnce(bool)> {
        match self {
            Executor::Tokio(handle) => {
                let task = handle.spawn(future);
                Box::new(move |cancels| if cancels { task.abort() } else { drop(task) })
            }
            Executor::Local(jobs) => {
                let (sender, spawned) = std::sync::mpsc::channel();
                let job = move || sender.send(tokio::task::spawn_local(future)).unwrap();
                assert!(jobs.send(Box::new(job)).is_ok());
                let task = spawned.recv().unwrap();
                Box::new(move |cancels| if cancels { task.abort() } else { drop(task) })
            }
            Executor::Smol(executor) => {
                let task = executor.spawn(future);
                Box::new(move |cancels| if cancels { drop(task) } else { task.detach() })
            }
        }
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Each task that stays has a finished and a cancelled one beside it.
fn park(executor: &Executor, count: usize) {
    let mut doomed = Vec::new();
    for i in 0..count {
        executor.spawn(connection(&LAST, i % 4 == 0, Life::new()))(false);
        executor.spawn(connection(&EARLY, false, Life::new()))(false);
        doomed.push(executor.spawn(connection(&NEVER, true, Life::new())));
    }
    executor.spawn(janitor(Life::new()))(false);
    wait_until(|| LAST.waiting() + EARLY.waiting() + NEVER.waiting() == 3 * count + 1);
    EARLY.open();
    doomed.into_iter().for_each(|end| end(true));
    wait_until(|| ALIVE.load(SeqCst) == count + 1);
    NEVER.wakers.lock().unwrap().clear();
    println!("write_reply {}", (0..count).step_by(4).len());
    println!("connection {count}");
}

/// Keeps tasks coming and going, in the lists and the memory that the parked ones are in.
fn churn(executor: &Executor) {
    let mut is_last = false;
    while !is_last {
        is_last = IS_FREE.load(SeqCst);
        (0..20).for_each(|_| executor.spawn(brief())(false));
        std::thread::sleep(Duration::from_micros(100));
    }
}

fn zeros(megabytes: &str) -> &'static [u8] {
    vec![0; megabytes.parse::<usize>().unwrap() << 20].leak()
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let allocator = ["system", "bump", "reviving"].iter().position(|name| *name == arguments[2]);
    ALLOCATOR.0.store(allocator.unwrap() as u8, SeqCst);
    let executor = &*Box::leak(Box::new(Executor::new(&arguments[1])));
    park(executor, arguments[3].parse().unwrap());

    let (near, far) = UnixStream::pair().unwrap();
    let mut near = Some(near);
    let mut far = Some(far);
    let mut handles = Vec::new();
    let mut churner = None;
    println!("ready");
    for line in std::io::stdin().lines() {
        let stuck_before = STUCK.load(SeqCst);
        match *line.unwrap().split(' ').collect::<Vec<_>>() {
            ["stick"] => {
                handles.push(executor.spawn(stuck(far.take().unwrap(), Life::new())));
                wait_until(|| STUCK.load(SeqCst) > stuck_before);
            }
            ["spin"] => {
                handles.push(executor.spawn(spinning(Life::new())));
                wait_until(|| STUCK.load(SeqCst) > stuck_before);
            }
            ["churn"] => churner = Some(std::thread::spawn(|| churn(executor))),
            ["zeros", megabytes] => {
                // Reading gives them all the kernel's one page of zeros, so they cost no memory.
                for byte in zeros(megabytes).iter().step_by(4096) {
                    assert_eq!(unsafe { std::ptr::read_volatile(byte) }, 0);
                }
            }
            ["reserve", megabytes] => println!("reserved {}", zeros(megabytes).as_ptr() as usize),
            ["end"] => {
                IS_FREE.store(true, SeqCst);
                drop(near.take());
                churner.take().into_iter().for_each(|thread| thread.join().unwrap());
                LAST.open();
                wait_until(|| ALIVE.load(SeqCst) == 0);
            }
            _ => panic!("unknown command"),
        }
        println!("ready");
    }
}
