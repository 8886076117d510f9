//! The assembly behind the macros. It is that of `<dowse/probe.h>`, which gives the reasons for each part, so C and Rust
//! sites of one probe share a semaphore.

#[cfg(feature = "runtime")]
pub(crate) mod library;

/// Tells the compiler to move the calling branch out of the hot path.
#[cold]
#[inline(always)]
pub fn unlikely() {}

#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
#[macro_export]
macro_rules! __machine {
    (nops) => { "nop\n.byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0" };
    (page) => { "4096" };
    (load $symbol:expr) => { concat!("movzwl ", $symbol, "(%rip), {0:e}") };
    (asm $($body:tt)*) => { ::core::arch::asm!($($body)* options(att_syntax, nostack, preserves_flags, readonly)) };
}

#[cfg(target_arch = "aarch64")]
#[doc(hidden)]
#[macro_export]
macro_rules! __machine {
    (nops) => { "nop" };
    (page) => { "65536" };
    (load $symbol:expr) => { concat!("adrp {0:x}, ", $symbol, "\nldrh {0:w}, [{0:x}, :lo12:", $symbol, "]") };
    (asm $($body:tt)*) => { ::core::arch::asm!($($body)* options(nostack, preserves_flags, readonly)) };
}

#[doc(hidden)]
#[macro_export]
#[rustfmt::skip]
macro_rules! __assembly {
    (once $symbol:expr, $section:expr, $flags:expr, $group:expr, $alignment:expr, $size:expr) => {
        concat!(
            ".ifndef ", $symbol, "\n",
            ".pushsection ", $section, ",\"", $flags, "\",\"progbits\",", $group, ",comdat\n",
            ".weak ", $symbol, "\n",
            ".hidden ", $symbol, "\n",
            ".type ", $symbol, ", \"object\"\n",
            ".balign ", $alignment, "\n",
            $symbol, ": .zero ", $size, "\n",
            ".size ", $symbol, ", ", $size, "\n",
            ".popsection\n",
            ".endif",
        )
    };
    (symbol $provider:ident $name:ident) => {
        concat!(stringify!($provider), "_", stringify!($name), "_semaphore")
    };
    (semaphore $symbol:expr) => {
        concat!(
            $crate::__assembly!(once "_.probes.page", ".probes", "awGR", "_.probes.page", $crate::__machine!(page), 2),
            "\n",
            $crate::__assembly!(once $symbol, ".probes", "awGR", $symbol, 2, 2),
        )
    };
    (arguments) => { "" };
    (arguments $first:ident $($rest:ident)*) => {
        concat!("-8@{", stringify!($first), "}" $(, " -8@{", stringify!($rest), "}")*)
    };
    (note $provider:ident $name:ident $($word:ident)*) => {
        concat!(
            ".pushsection .note.stapsdt,\"?\",\"note\"\n",
            ".balign 4\n",
            ".4byte 992f-991f, 994f-993f, 3\n",
            "991: .asciz \"stapsdt\"\n",
            "992: .balign 4\n",
            "993: .8byte 990b, _.stapsdt.base, ", $crate::__assembly!(symbol $provider $name), "\n",
            ".asciz \"", stringify!($provider), "\"\n",
            ".asciz \"", stringify!($name), "\"\n",
            ".asciz \"", $crate::__assembly!(arguments $($word)*), "\"\n",
            "994: .balign 4\n",
            ".popsection\n",
            ".pushsection .rodata.stapsdt,\"aR?\",\"progbits\"\n",
            ".balign 4\n",
            ".4byte 990b - .\n",
            ".4byte _.stapsdt.base - .\n",
            ".popsection",
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __enabled {
    ($provider:ident, $name:ident) => {{
        let tracers: u32;
        // SAFETY: this only reads the semaphore that it defines.
        #[allow(unused_unsafe, named_asm_labels)]
        unsafe {
            $crate::__machine!(asm
                $crate::__assembly!(semaphore $crate::__assembly!(symbol $provider $name)),
                $crate::__machine!(load $crate::__assembly!(symbol $provider $name)),
                out(reg) tracers,
            );
        }
        tracers != 0
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($provider:ident, $name:ident $(, $word:ident)*) => {{
        // SAFETY: the only instructions are nops.
        #[allow(unused_unsafe, named_asm_labels)]
        unsafe {
            $crate::__machine!(asm
                concat!("990: ", $crate::__machine!(nops)),
                $crate::__assembly!(once "_.stapsdt.base", ".stapsdt.base", "axG", ".stapsdt.base", 1, 1),
                $crate::__assembly!(semaphore $crate::__assembly!(symbol $provider $name)),
                $crate::__assembly!(note $provider $name $($word)*),
                $($word = in(reg) $word,)*
            );
        }
    }};
}
