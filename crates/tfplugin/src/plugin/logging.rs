//! Logs to standard error, in the form from which Terraform takes the level.

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

pub fn start(crates: &[&str]) {
    let mut wanted = ["TF_LOG_PROVIDER", "TF_LOG"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    // Terraform takes a level that it does not know for the lowest.
    let level = wanted.find(|it| !it.is_empty()).map_or(Level::ERROR, |it| {
        it.parse()
            .ok()
            .filter(|_| it.parse::<u8>().is_err())
            .unwrap_or(Level::TRACE)
    });
    // Libraries stay silent: they log headers and packets, which hold secrets.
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
