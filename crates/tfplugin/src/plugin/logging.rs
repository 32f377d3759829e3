//! Logs to standard error, in the form from which Terraform takes the level.

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

pub fn start(crates: &[&str]) {
    let wanted = ["TF_LOG", "TF_LOG_PROVIDER"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    // Libraries stay silent: they log headers and packets, which hold secrets.
    let level = if wanted { Level::TRACE } else { Level::ERROR };
    let crates = crates.iter().chain(&[env!("CARGO_CRATE_NAME")]);
    let ours = Targets::new().with_targets(crates.map(|name| (*name, level)));
    let output = tracing_subscriber::fmt::layer()
        .event_format(Bracketed)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(output)
        .with(ours)
        .init();
    // Terraform shows a plugin's crash only if it begins as Go's do.
    std::panic::set_hook(Box::new(|panic| eprintln!("panic: {panic}")));
}

struct Bracketed;

impl<S, N> FormatEvent<S, N> for Bracketed
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        write!(writer, "[{}] ", event.metadata().level())?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
