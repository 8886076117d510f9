"""--hide-runtime on the spellings that profilers give to Rust's frames. tests/async_rust tries it on real programs."""
import pytest

from converting import convert, fold, stacks
from support import dowse

MAIN = ("_start;__libc_start_main;__libc_start_call_main;main;std::rt::lang_start_internal;std::panicking::try_[i];"
        "std::rt::lang_start::{{closure}};std::sys::backtrace::__rust_begin_short_backtrace;"
        "core::ops::function::FnOnce::call_once_[i]")
THREAD = ("clone3;start_thread;<std::sys::thread::unix::Thread>::new::thread_start;"
          "core::ops::function::FnOnce::call_once{{vtable.shim}};std::thread::Builder::spawn_unchecked_::{{closure}};"
          "std::panic::catch_unwind_[i];std::sys_common::backtrace::__rust_begin_short_backtrace")
WORKER = (f"{THREAD};tokio::runtime::blocking::pool::Inner::run;std::thread::local::LocalKey<T>::with;"
          "tokio::runtime::scheduler::multi_thread::worker::Context::run")
POLL = (f"{WORKER};core::option::Option<T>::map_[i];tokio::task::coop::budget_[i];"
        "tokio::runtime::task::harness::Harness<T,S>::poll;tokio::runtime::task::core::Core<T,S>::poll")
PIN = "<core::pin::Pin<P> as core::future::future::Future>::poll"
PARK = "tokio::runtime::park::Inner::park"
BLOCK_ON = "tokio::runtime::runtime::Runtime::block_on"
WRITE = "<tokio::net::tcp::stream::TcpStream as tokio::io::async_write::AsyncWrite>::poll_write"
SHIM = "<app::main::{closure#0} as core::ops::function::FnOnce<()>>::call_once::{shim:vtable#0}"

FOLDED = {
    "start": (f"app;{MAIN};app::main;app::work", "app;app::main;app::work"),
    "a thread called main": (f"main;{MAIN};app::main", "main;app::main"),
    "a stripped libc": (f"t;{THREAD.replace('clone3;start_thread', '[libc.so.6];[libc.so.6]')};app::f", "t;app::f"),
    "macOS": ("t;start;main;std::rt::lang_start_internal;app::main", "t;app::main"),
    "task": (f"t;{POLL};app::handle;{PIN};<tracing::instrument::Instrumented<T> as core::future::future::Future>::poll;"
             "<core::future::poll_fn::PollFn<F> as core::future::future::Future>::poll;app::query",
             "t;app::handle;app::query"),
    "v0": (f"t;{THREAD};<async_task::raw::RawTask<app::f::{{closure#0}}, (), fn(u8) -> u8, ()>>::run;"
           "std::panic::catch_unwind::<app::A, ()>;<<async_executor::Executor>::run<()>::{closure#0} as "
           "core::ops::function::FnOnce<()>>::call_once;<app::A>::f::<tokio::runtime::Handle>",
           "t;<app::A>::f::<tokio::runtime::Handle>"),
    "a shim that names a closure": (f"t;{THREAD};{SHIM};read", f"t;{SHIM};read"),
    "line tables alone": (f"t;{POLL};with_mut<app::A, ()>_[i];{{closure#0}}<app::A>_[i];{{async_fn#0}}_[i];run_[i]",
                          "t;{async_fn#0}_[i];run_[i]"),
    "layers": (f"t;{POLL};hyper::proto::h1::dispatch::Dispatcher<D,Bs,I,T>::poll_write;"
               "<tower::util::oneshot::Oneshot<S,Req> as core::future::future::Future>::poll;"
               "<F as axum::handler::Handler<(),S>>::call::{{closure}};app::invoice", "t;app::invoice"),
    "rayon": (f"t;{THREAD};rayon_core::registry::WorkerThread::wait_until_cold;rayon_core::join::join_context;"
              "rayon::iter::plumbing::bridge_producer_consumer::helper;app::render", "t;app::render"),
    "tests": (f"t;{THREAD};test::run_test::{{{{closure}}}};test::__rust_begin_short_backtrace;app::tests::adds",
              "t;app::tests::adds"),
    "block_on": (f"app::main;{BLOCK_ON};tokio::runtime::park::CachedParkThread::block_on;app::serve",
                 "app::main;app::serve"),
    "a pointer's shim": ("app::f;<fn() -> app::A as core::ops::function::FnOnce<()>>::call_once;read", "app::f;read"),
    "a shim's own time": (f"app::f;{PIN}", "app::f"),
    "a callback": ("app::f;core::slice::sort::merge;core::ops::function::FnMut::call_mut;app::compare",
                   "app::f;core::slice::sort::merge;app::compare"),
    "idle": (f"t;{WORKER};{PARK};std::sync::Condvar::wait;syscall;schedule_[k];[blocked]",
             f"t;{PARK};std::sync::Condvar::wait;syscall;schedule_[k];[blocked]"),
    "idle in block_on": (f"app::main;{BLOCK_ON};tokio::runtime::context::enter_runtime;{PARK}",
                         f"app::main;{BLOCK_ON};{PARK}"),
    "start alone": (MAIN, "std::sys::backtrace::__rust_begin_short_backtrace"),
    "a shim alone": (PIN, PIN),
    "waker": (f"t;{POLL};app::f;[blocked];--;futex_wake_[w];tokio::runtime::park::wake_[w];app::g_[w];{PIN}_[w];u_[w]",
              "t;app::f;[blocked];--;futex_wake_[w];app::g_[w];u_[w]"),
}

UNTOUCHED = [
    f"app::f;{WRITE};mio::net::TcpStream::write;write;ksys_write_[k]",
    "app::f;std::collections::hash::map::HashMap<K,V,S>::insert;hashbrown::raw::RawTable<T,A>::reserve_rehash;malloc",
    "app::f;std::sync::poison::mutex::Mutex<T>::lock;std::sys::sync::mutex::futex::Mutex::lock_contended;syscall",
    "app::f;std::thread::sleep;clock_nanosleep",
    "app::f;std::thread::Builder::spawn_unchecked;std::sys::thread::unix::Thread::new;pthread_create;clone3",
    "app::f;core::option::Option<T>::map;app::g",
    "app::f;std::panicking::begin_panic_handler;std::panicking::rust_panic_with_hook",
    "app::f;<core::pin::Pin<P> as app::Polled>::step",
    "app::f;<[tokio::runtime::Id]>::sort;<*mut core::pin::Pin<u8>>::write",
    "c;_start;__libc_start_main;main;run;poll;call_once;start",
    "c;_start;__libc_start_main;main;rustlib::work",
    "cpp;clone3;start_thread;execute_native_thread_routine;std::thread::_State_impl<std::thread::_Invoker<F>>::_M_run;"
    "std::__invoke<F>;std::function<void ()>::operator();std::call_once<G>;std::future<int>::get;std::thread::join",
    "cpp;_start;main;test::run_test;blocking::Executor::run;test::check;try<int>;with<int>",
]


@pytest.mark.parametrize("stack, expected", FOLDED.values(), ids=FOLDED)
def test_plumbing_is_folded(stack, expected):
    assert fold(f"{stack} 7\n", "--hide-runtime") == {expected: 7}


def test_work_and_other_languages_are_untouched():
    text = "".join(f"{stack} 1\n" for stack in UNTOUCHED)
    assert fold(text, "--hide-runtime") == fold(text) and len(fold(text)) == len(UNTOUCHED)


def test_stacks_that_share_their_callers_keep_their_weights():
    text = f"t;{WORKER} 1\nt;{WORKER};{PARK} 2\nt;{POLL};app::f 4\nt;{POLL};{PIN};app::f 8\nt;{POLL};app::f;{PIN} 16\n"
    run = WORKER.rsplit(";", 1)[1]
    assert fold(text, "--hide-runtime") == {f"t;{run}": 1, f"t;{PARK}": 2, "t;app::f": 28}
    assert fold(text, "--hide-runtime", "--reverse") == {f"{run};t": 1, f"{PARK};t": 2, "app::f;t": 28}
    assert fold(text, "--hide-runtime", "--focus", "Harness") == {"t;app::f": 28}
    assert fold(text, "--hide-runtime", "--skip-after", PARK) == {f"t;{run}": 1, PARK: 2, "t;app::f": 28}


def test_recursion_through_plumbing_folds():
    text = f"t;{POLL};app::f;{PIN};app::f;{PIN};app::f;app::g 1\n"
    assert fold(text, "--hide-runtime", "--fold-recursion") == {"t;app::f;app::g": 1}


def test_escapes_and_hashes():
    frames = ["app::query::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef",
              "_$LT$core..pin..Pin$LT$P$GT$$u20$as$u20$core..future..future..Future$GT$::poll::h0123456789abcdef",
              "_ZN5tokio7runtime4task7harness20Harness$LT$T$C$S$GT$4poll17h0123456789abcdefE",
              "std::sys::unix::thread::Thread::new::thread_start::h0123456789abcdef", "start_thread", "__clone"]
    texts = {"folded": ";".join(["t", *reversed(frames)]) + " 1\n",
             "perf": "t 1 1.0: 1 cycles:\n" + "".join(f"\t10 {frame}+0x1 (/bin/app)\n" for frame in frames) + "\n",
             "bpftrace": "@[t,\n" + "".join(f"    {frame}+1\n" for frame in frames) + "]: 1\n",
             "dtrace": "  t\n" + "".join(f"      app`{frame}+0x1\n" for frame in frames) + "        1\n"}
    for name, text in texts.items():
        assert fold(text, "--hide-runtime", "--from", name) == {"t;app::query::{{closure}}": 1}, name


@pytest.mark.parametrize("name", ["<" * 100000, "<a as " * 5000, "a::" * 5000, "<", ">", "<a::b as >", "-><"],
                         ids=range(7))
def test_strange_names(name):
    assert sum(fold(f"t;{POLL};{name};f 3\n", "--hide-runtime").values()) == 3


def test_a_comparison_matches_across_runtimes(tmp_path):
    before, after = tmp_path / "before.folded", tmp_path / "after.folded"
    before.write_text(f"t;{POLL};app::f 3\n")
    after.write_text(f"t;{THREAD};async_task::raw::RawTask<F,T,S>::run;app::f 5\n")
    assert dowse("convert", "--diff", before, after, "--hide-runtime", status=0).stdout == "t;app::f 3 5\n"


def test_top_and_other_formats(tmp_path):
    text = f"t;{POLL};app::f;{PIN} 3\n"
    top = convert(text, "--hide-runtime", "--format", "top").stdout
    assert "app::f" in top and "tokio" not in top and "Pin" not in top
    for ending in ("pb.gz", "speedscope.json"):
        convert(text, "-o", tmp_path / f"whole.{ending}")
        assert stacks(dowse("convert", tmp_path / f"whole.{ending}", "--hide-runtime").stdout) == {"t;app::f": 3}
