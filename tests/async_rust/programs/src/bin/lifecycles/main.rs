//! Ends tasks in every way that there is, on each executor that it is built with, and prints its own counts.
//! The argument is the number of rounds.

#[cfg(feature = "async-std")]
mod on_async_std;
#[cfg(feature = "smol")]
mod on_smol;
#[cfg(feature = "tokio")]
mod on_tokio;
mod tally;

fn main() {
    let rounds = std::env::args().nth(1).map_or(1, |text| text.parse().unwrap());
    std::panic::set_hook(Box::new(|_| ()));
    #[cfg(feature = "async-std")]
    on_async_std::run(rounds);
    #[cfg(feature = "smol")]
    on_smol::run(rounds);
    #[cfg(feature = "tokio")]
    on_tokio::run(rounds);
    tally::print();
}
