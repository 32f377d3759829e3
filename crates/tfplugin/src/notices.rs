//! Warnings that arise deep inside an apply, where there is no [`Diagnostics`] at hand.

use std::cell::RefCell;

use super::{Diagnostic, Diagnostics};

tokio::task_local! {
    static NOTICES: RefCell<Diagnostics>;
}

/// Adds a warning to the apply that is being run. Outside one, it goes to the log.
pub fn notify(notice: Diagnostic) {
    tracing::warn!("{notice}");
    let _ = NOTICES.try_with(|notices| notices.borrow_mut().push(notice.softened()));
}

pub(super) async fn gather<T>(work: impl Future<Output = T>) -> (T, Diagnostics) {
    let with_notices = async { (work.await, NOTICES.with(RefCell::take)) };
    NOTICES.scope(RefCell::default(), with_notices).await
}
