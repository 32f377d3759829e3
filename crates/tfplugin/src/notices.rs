//! Warnings that arise deep inside an apply, where there is no [`Diagnostics`] at hand.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;

use anyhow::{Result, bail};
use futures::FutureExt;

use super::{Diagnostic, Diagnostics};

tokio::task_local! {
    static NOTICES: RefCell<Diagnostics>;
}

/// Logs a warning, and adds it to the apply or action that is being run, if there is one.
pub fn notify(notice: Diagnostic) {
    tracing::warn!("{notice}");
    let _ = NOTICES.try_with(|notices| notices.borrow_mut().push(notice.softened()));
}

/// Runs work that changes something. A panic in it is an error, so that Terraform hears of the rest.
pub(super) async fn gather(work: impl Future<Output = Result<()>>) -> (Result<()>, Diagnostics) {
    let bug =
        |_| bail!("the provider has a bug; please report this, with the output under TF_LOG=error");
    let with_notices = async {
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        (outcome.unwrap_or_else(bug), NOTICES.with(RefCell::take))
    };
    NOTICES.scope(RefCell::default(), with_notices).await
}
