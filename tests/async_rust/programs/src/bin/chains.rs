//! Each scene is a task that ends up waiting for ever in one shape of future. A comment `@NAME` names its line.
use std::future::{pending, Future};
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{self, FutureExt, OptionFuture, TryFutureExt};
use futures::stream::{self, FuturesUnordered, StreamExt};
use smol::future as lite;
use tokio::time::{sleep, timeout, Sleep};
use tracing::Instrument;

const LONG: Duration = Duration::from_secs(3600);

type Boxed = Pin<Box<dyn Future<Output = ()> + Send>>;

async fn disk() {
    sleep(LONG).await; // @disk
}

async fn net() {
    let (_sender, receiver) = tokio::sync::oneshot::channel::<()>();
    receiver.await.ok(); // @net
}

async fn quick() {}

async fn failable() -> Result<(), ()> {
    disk().await;
    Ok(())
}

async fn plain() {
    quick().await;
    disk().await; // @plain
    net().await;
}

async fn pointers() {
    let mut inner = Box::pin(disk());
    let mut borrowed = &mut inner;
    (&mut borrowed).await;
}

#[inline(never)]
fn either(is_disk: bool) -> Boxed {
    if is_disk {
        Box::pin(disk())
    } else {
        Box::pin(net())
    }
}

async fn objects() {
    tokio::join!(either(true), either(false));
}

struct Store<T>(T);

trait Fetch {
    fn fetch(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>>;
}

impl<T: Sync> Store<T> {
    async fn load(&self) {
        net().await;
    }
}

/// What #[async_trait] writes.
impl<T: Sync> Fetch for Store<T> {
    fn fetch(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async move { self.load().await })
    }
}

async fn methods() {
    let store: Box<dyn Fetch + Send + Sync> = Box::new(Store(1u8));
    store.fetch().await;
}

async fn blocks() {
    let first = async { disk().await };
    let second = async { net().await };
    tokio::join!(first, second);
}

async fn timed() {
    timeout(LONG, net()).await.ok();
}

async fn selected() {
    let mut disabled = Box::pin(plain());
    assert!(futures::poll!(&mut disabled).is_pending());
    tokio::select! { // @selected
        _ = &mut disabled, if false => {}
        Some(()) = async { None } => {}
        _ = net() => {}
        _ = disk() => {}
    }
}

async fn joined() {
    tokio::join!(quick(), disk(), disk(), net());
}

async fn try_joined() {
    tokio::try_join!(failable(), async { Ok(()) }).ok();
}

async fn futures_selected() {
    let mut done = Box::pin(quick().fuse());
    (&mut done).await;
    let mut named = Box::pin(net().fuse());
    futures::select! {
        _ = done => {}
        _ = named => {}
        _ = sleep(LONG).fuse() => {}
    }
}

async fn futures_joined() {
    futures::join!(quick(), net(), sleep(LONG));
}

async fn futures_try_joined() {
    futures::try_join!(failable(), future::ok(())).ok();
}

async fn combinators() {
    let first = quick().then(|()| sleep(LONG)).map(Ok::<(), ()>).and_then(|()| failable());
    let second = AssertUnwindSafe(OptionFuture::from(Some(net()))).catch_unwind();
    future::select(Box::pin(first), Box::pin(future::join(second, OptionFuture::<Sleep>::from(None)))).await;
}

async fn light() {
    lite::or(lite::race(disk(), net()), lite::zip(quick(), sleep(LONG)).map(drop)).await;
}

#[tracing::instrument]
async fn instrumented() {
    sleep(LONG).instrument(tracing::info_span!("inner")).await;
}

tokio::task_local!(static USER: u32);

async fn local() {
    USER.scope(7, sleep(LONG)).await;
}

/// The tag is in a niche of one variant's pointer.
enum Phase {
    _Absent(std::convert::Infallible),
    Done,
    Busy(Boxed),
}

struct ByHand {
    _idle_timer: Pin<Box<Sleep>>,
    _unstarted: Boxed,
    _shared: Arc<Mutex<Boxed>>,
    phases: Vec<Phase>,
}

impl Future for ByHand {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        for phase in &mut self.phases {
            if let Phase::Busy(work) = phase {
                if work.as_mut().poll(context).is_ready() {
                    *phase = Phase::Done;
                }
            }
        }
        Poll::Pending
    }
}

async fn by_hand() {
    let mut others: Boxed = Box::pin(plain());
    assert!(futures::poll!(&mut others).is_pending());
    ByHand {
        _idle_timer: Box::pin(sleep(LONG)),
        _unstarted: either(true),
        _shared: Arc::new(Mutex::new(others)),
        phases: vec![Phase::Busy(Box::pin(quick())), Phase::Busy(either(false))],
    }
    .await;
}

struct Race(tokio::sync::oneshot::Receiver<()>, Boxed);

impl Future for Race {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        match self.0.poll_unpin(context) {
            Poll::Ready(_) => Poll::Ready(()),
            Poll::Pending => self.1.poll_unpin(context),
        }
    }
}

async fn raced() {
    let (_sender, receiver) = tokio::sync::oneshot::channel();
    Race(receiver, either(true)).await;
}

async fn receives() {
    let (_sender, mut receiver) = tokio::sync::mpsc::channel::<()>(1);
    receiver.recv().await;
}

async fn unordered() {
    let mut set: FuturesUnordered<_> = (0..10).map(|i| either(i != 9)).collect();
    set.next().await;
}

async fn all() {
    future::join_all((0..5).map(|i| either(i != 4))).await;
}

async fn too_many() {
    future::join_all((0..100).map(|_| disk())).await;
}

async fn buffered() {
    stream::iter(0..100).map(|_| disk()).buffered(4).collect::<()>().await;
}

async fn shared() {
    disk().shared().await;
}

fn descend(levels: u32) -> Boxed {
    Box::pin(async move {
        match levels {
            0 => net().await,
            _ => descend(levels - 1).await,
        }
    })
}

async fn recursive() {
    descend(2).await;
}

async fn too_deep() {
    descend(200).await;
}

macro_rules! twins {
    ($($name:ident)*) => { $(
        struct $name;

        impl Future for $name {
            type Output = ();

            fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
                Poll::Pending
            }
        }
    )* };
}

twins!(Castor Pollux);

async fn twins() {
    let both: [Boxed; 2] = [Box::pin(Castor), Box::pin(Pollux)];
    future::select_all(both).await;
}

/// Polls its future once, and then overwrites it, as a fault in unsafe code would. It is never dropped.
struct Corrupt<F: 'static>(&'static mut F, fn(&mut F));

impl<F: Future> Future for Corrupt<F> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        assert!(unsafe { Pin::new_unchecked(&mut *self.0) }.poll(context).is_pending());
        (self.1)(self.0);
        Poll::Pending
    }
}

async fn corrupt<F: Future + 'static>(future: F, spoil: fn(&mut F)) {
    Corrupt(Box::leak(Box::new(future)), spoil).await;
}

fn fill<F>(future: &mut F) {
    unsafe { (future as *mut F).write_bytes(0x77, 1) }
}

async fn impossible() {
    corrupt(no_size(), fill).await;
}

async fn unreadable() {
    corrupt(Box::pin(no_size()), fill).await;
}

async fn unknown_vtable() {
    corrupt::<Boxed>(Box::pin(no_size()), fill).await;
}

async fn no_size() {
    pending::<()>().await;
}

async fn awaits_task() {
    tokio::spawn(no_size()).await.ok();
}

/// The digits of the number, as a chain of its own.
fn spell(number: u32) -> Boxed {
    Box::pin(async move {
        match number {
            0 => tokio::task::yield_now().await,
            _ if number & 1 == 0 => spell(number >> 1).await,
            _ => one(number >> 1).await,
        }
    })
}

async fn one(number: u32) {
    spell(number).await;
}

async fn count_up() {
    for number in 0..20_000 {
        spell(number).await;
    }
}

macro_rules! spawn {
    ($($scene:ident)*) => { $(tokio::spawn($scene());)* };
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mode = std::env::args().nth(1).unwrap_or_default();
    if mode == "count" {
        return tokio::spawn(count_up()).await.unwrap();
    }
    spawn!(plain pointers objects methods blocks timed selected joined try_joined futures_selected futures_joined);
    spawn!(futures_try_joined combinators light instrumented local by_hand unordered all too_many buffered shared);
    spawn!(raced receives recursive too_deep awaits_task twins impossible unreadable unknown_vtable);
    for _ in 0..10 {
        sleep(Duration::from_millis(20)).await;
    }
    if mode == "hold" {
        println!("parked");
        std::io::stdin().read_line(&mut String::new()).ok();
    }
}
