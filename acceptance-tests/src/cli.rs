//! Which of the two CLIs a scenario runs on.

use std::path::PathBuf;

use crate::programs;

/// Set to `terraform` or `tofu` to run every scenario on that CLI.
const FORCE: &str = "ACCEPTANCE_CLI";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Terraform,
    Tofu,
}

impl Cli {
    pub fn name(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
        }
    }

    pub fn path(self) -> PathBuf {
        programs::find(self.name())
    }

    /// The CLI that `ACCEPTANCE_CLI` names.
    pub fn forced() -> Option<Self> {
        let name = std::env::var(FORCE).ok().filter(|name| !name.is_empty())?;
        let found = [Self::Terraform, Self::Tofu]
            .into_iter()
            .find(|cli| cli.name() == name);
        Some(found.unwrap_or_else(|| panic!("{FORCE} is {name:?}; use terraform or tofu")))
    }

    /// The one that `ACCEPTANCE_CLI` names, else whichever is installed.
    pub fn available() -> Self {
        let installed = if programs::search("terraform").is_some() {
            Self::Terraform
        } else {
            Self::Tofu
        };
        Self::forced().unwrap_or(installed)
    }

    /// Splits the tests between the CLIs by name, so both are covered for the price of one run
    /// and a failure repeats on the same CLI.
    pub(crate) fn for_this_test() -> Self {
        Self::forced().unwrap_or_else(|| {
            let thread = std::thread::current();
            let bits: u32 = thread
                .name()
                .unwrap_or("")
                .bytes()
                .map(u8::count_ones)
                .sum();
            if bits.is_multiple_of(2) {
                Self::Terraform
            } else {
                Self::Tofu
            }
        })
    }
}
