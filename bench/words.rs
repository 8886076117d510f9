//! An ordinary short program: makes words, counts them and sorts them. Usage: words ROUNDS

use std::collections::HashMap;
use std::ffi::c_long;

extern "C" {
    fn clock() -> c_long;
}

#[inline(never)]
fn make_words(seed: u64) -> Vec<String> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        state >> 50
    };
    (0..20_000).map(|_| format!("word{}", next())).collect()
}

#[inline(never)]
fn most_common(words: &[String]) -> usize {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(b.0)));
    ranked[0].1
}

fn main() {
    let rounds = std::env::args().nth(1).and_then(|text| text.parse().ok());
    let total: usize = (0..rounds.unwrap_or(1))
        .map(|round| most_common(&make_words(round)))
        .sum();
    println!("{total}");
    // SAFETY: it takes no arguments, and only reads the process's clock.
    eprintln!("words used {} us of CPU", unsafe { clock() });
}
