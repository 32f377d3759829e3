//! `docs`: writes the reference pages. It runs at the root of the repository.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tfplugin::reference::Manual;

#[derive(clap::Args)]
pub struct Docs {
    /// Write nothing, and fail if a page is out of date
    #[arg(long)]
    check: bool,
}

impl Docs {
    pub fn run(self) -> Result<()> {
        let mut manual = Manual::default();
        manual.add(&crate::proxmox::provider(), Path::new("docs"));
        // A registry shows one provider from `docs/`, so the second has a folder of its own.
        manual.add(&crate::consul::provider(), Path::new("docs/consul"));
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
