//! An executor that dowse cannot know.
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake};

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

async fn greet(number: usize) {
    println!("task {number}");
}

fn main() {
    let waker = Arc::new(Idle).into();
    let mut tasks: Vec<Pin<Box<dyn Future<Output = ()>>>> = (0..3).map(|number| Box::pin(greet(number)) as _).collect();
    while !tasks.is_empty() {
        tasks.retain_mut(|task| task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
}
