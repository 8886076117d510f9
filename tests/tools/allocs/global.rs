//! Uses Rust's default allocator, one that wraps it (`--cfg wrapper`), or one with memory of its own (`--cfg arena`).
//! `--cfg hybrid` has its own for all but huge blocks, and `--cfg jemalloc` calls that library.
//! `--cfg buffer` uses the pool's memory for something else. With `--cfg library` it runs when it is loaded.
#![allow(dead_code, unexpected_cfgs, unknown_lints)]

use std::alloc::{alloc, alloc_zeroed, dealloc, realloc, GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

static USED: AtomicUsize = AtomicUsize::new(0);
static KEPT: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
static mut MEMORY: [u8; 1 << 20] = [0; 1 << 20];

struct Wrapper;

unsafe impl GlobalAlloc for Wrapper {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        USED.fetch_add(layout.size(), SeqCst);
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout);
        USED.fetch_sub(layout.size(), SeqCst);
    }
}

struct Arena;

unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let free = std::ptr::addr_of_mut!(MEMORY).cast::<u8>();
        let free = free.add(USED.fetch_add(layout.size() + layout.align(), SeqCst));
        free.add(free.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        KEPT.store(block, SeqCst);
    }
}

struct Hybrid;

unsafe impl GlobalAlloc for Hybrid {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > 1 << 16 {
            return System.alloc(layout);
        }
        Arena.alloc(layout)
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[cfg(jemalloc)]
mod jemalloc {
    use super::{GlobalAlloc, Layout};

    #[link(name = "jemalloc")]
    extern "C" {
        fn mallocx(size: usize, flags: i32) -> *mut u8;
        fn dallocx(block: *mut u8, flags: i32);
    }

    struct Jemalloc;

    unsafe impl GlobalAlloc for Jemalloc {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            mallocx(layout.size(), layout.align().trailing_zeros() as i32)
        }

        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            dallocx(block, 0);
        }
    }

    #[global_allocator]
    static GLOBAL: Jemalloc = Jemalloc;
}

#[cfg(hybrid)]
#[global_allocator]
static GLOBAL: Hybrid = Hybrid;

#[cfg(wrapper)]
#[global_allocator]
static GLOBAL: Wrapper = Wrapper;

#[cfg(arena)]
#[global_allocator]
static GLOBAL: Arena = Arena;

fn opaque<T>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&*std::mem::ManuallyDrop::new(value)) }
}

/// As `CASE` of blocks.h.
macro_rules! case {
    ($name:ident, $size:expr, $align:expr, $allocate:expr) => {
        #[inline(never)]
        unsafe fn $name() {
            let layout = Layout::from_size_align_unchecked(opaque($size), opaque($align));
            for i in 0..opaque(3) {
                let block = opaque($allocate(layout));
                if opaque(i) > 0 {
                    dealloc(block, layout);
                }
            }
        }
        $name();
    };
}

#[cfg(library)]
#[used]
#[link_section = ".init_array"]
static ON_LOAD: fn() = main;

#[inline(never)]
fn grow() {
    let mut bytes = opaque(Vec::<u8>::with_capacity(100_000));
    bytes.reserve_exact(300_000);
    opaque(bytes);
}

fn main() {
    grow();
    #[cfg(buffer)]
    opaque(std::ptr::addr_of_mut!(MEMORY));
    unsafe {
        case!(case_alloc_100, 100, 8, alloc);
        case!(case_zeroed_110, 110, 8, alloc_zeroed);
        case!(case_aligned_120, 120, 256, alloc);
        case!(case_realloc_twice_130, 130, 8, |layout| realloc(
            opaque(alloc(layout)),
            layout,
            130
        ));
    }
}
