//! Turning a handler's panic into an error that says where it happened.

use crate::{Error, Result};
use futures_util::FutureExt;
use std::backtrace::Backtrace;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Of this thread's last panic. By the time that a panic is caught, its frames are gone.
    static BACKTRACE: Cell<Option<Backtrace>> = const { Cell::new(None) };
}

/// Adds to the process's panic hook, once.
pub(crate) fn keep_backtraces() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            // It fails only in a thread that is ending.
            let _ = BACKTRACE.try_with(|kept| kept.set(Some(Backtrace::force_capture())));
            earlier(panic);
        }));
    });
}

pub(crate) async fn contain<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        let backtrace = BACKTRACE.take().unwrap_or_else(Backtrace::force_capture);
        Err(Error::failed_at(format!("the handler panicked: {text}"), backtrace))
    })
}
