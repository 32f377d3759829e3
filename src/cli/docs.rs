//! `docs`: writes the reference pages. It runs at the root of the repository.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tfplugin::reference::Manual;

use crate::providers::PROVIDERS;

#[derive(clap::Args)]
pub struct Docs {
    /// Write nothing, and fail if a page is out of date
    #[arg(long)]
    check: bool,
}

impl Docs {
    pub fn run(self) -> Result<()> {
        let mut manual = Manual::default();
        for provider in &PROVIDERS {
            (provider.document)(&mut manual);
        }
        ensure!(
            manual.missing_examples.is_empty(),
            "these examples are missing:{}",
            lines(&manual.missing_examples)
        );

        let stale = manual.stale();
        if self.check {
            ensure!(
                stale.is_empty(),
                "run `make docs`; these pages are out of date:{}",
                lines(&stale)
            );
        }
        stale.iter().try_for_each(|path| {
            manual
                .update(path)
                .with_context(|| format!("cannot update {}", path.display()))
        })
    }
}

fn lines(paths: &[PathBuf]) -> String {
    paths
        .iter()
        .map(|path| format!("\n  {}", path.display()))
        .collect()
}
