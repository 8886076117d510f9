//! An executor that dowse does not know, beside a block_on that it does.
use futures::channel::oneshot;
use futures::executor::{block_on, LocalPool};
use futures::task::LocalSpawnExt;

async fn greet(reply: oneshot::Sender<u32>) {
    reply.send(7).unwrap();
}

async fn gather(reply: oneshot::Receiver<u32>) {
    assert_eq!(reply.await, Ok(7));
}

fn main() {
    let (sender, receiver) = oneshot::channel();
    let worker = std::thread::spawn(|| {
        let mut pool = LocalPool::new();
        pool.spawner().spawn_local(greet(sender)).unwrap();
        pool.run();
    });
    block_on(gather(receiver));
    worker.join().unwrap();
}
