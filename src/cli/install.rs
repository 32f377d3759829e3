//! `install`: lays this executable out as a filesystem mirror, which `init` installs from.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use regex_lite::Regex;

use super::lock_file::{self, LOCK_FILE, locked_version};
use crate::providers::PROVIDERS;

pub(super) const PROJECT_MIRROR: &str = "terraform.d/plugins";

/// The host that each CLI assumes for a source such as `bpg/proxmox`.
pub(super) const REGISTRIES: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

pub(super) const CACHE_ADVICE: &str = "If you use a plugin cache (TF_PLUGIN_CACHE_DIR or `plugin_cache_dir`), give this project its own:\n\
    `init` would put this provider in the original's place there, for your other projects too.";

#[derive(clap::Args)]
pub struct Install {
    /// The mirror's folder [default: the user's plugin folder; with --as, ./terraform.d/plugins]
    #[arg(long)]
    dir: Option<PathBuf>,

    /// Stand in for bpg/proxmox, hashicorp/consul or camptocamp/puppetca, in the current project only
    ///
    /// VERSION defaults to the one in the project's lock file, else to the one that this provider
    /// matches. May be given once for each.
    #[arg(long = "as", value_name = "SOURCE[@VERSION]")]
    peers: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Peer {
    pub source: &'static str,
    matched_version: &'static str,
    asked_version: Option<String>,
}

impl FromStr for Peer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let (source, version) = match text.split_once('@') {
            Some((source, version)) => (source, Some(version.trim_start_matches('v'))),
            None => (text.as_str(), None),
        };
        let without_host = REGISTRIES
            .iter()
            .find_map(|host| source.strip_prefix(host)?.strip_prefix('/'));
        let source = without_host.unwrap_or(source);
        let mut peers = PROVIDERS.iter().map(|provider| provider.peer);
        let Some((source, matched_version)) = peers.find(|(known, _)| *known == source) else {
            let known = PROVIDERS.each_ref().map(|provider| provider.peer.0);
            bail!("this provider stands in for {} only", in_words(&known));
        };
        if version.is_some_and(|version| !is_version(version)) {
            bail!("the version must be exact, as in {source}@{matched_version}");
        }
        Ok(Self {
            source,
            matched_version,
            asked_version: version.map(str::to_owned),
        })
    }
}

/// `a`, `a and b`, or `a, b and c`.
pub(super) fn in_words(names: &[&str]) -> String {
    match names {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => names.concat(),
    }
}

/// The CLIs pass over a folder whose name is anything else, and it becomes part of a path.
pub(super) fn is_version(text: &str) -> bool {
    Regex::new(r"^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$").is_ok_and(|version| version.is_match(text))
}

/// One provider in a mirror.
#[derive(Debug, PartialEq)]
pub(super) struct Package {
    address: String,
    version: String,
}

impl Package {
    pub fn executable(&self, mirror: &Path) -> PathBuf {
        let name = self.address.rsplit('/').next().unwrap_or_default();
        let file = format!(
            "terraform-provider-{name}_v{}{}",
            self.version,
            env::consts::EXE_SUFFIX
        );
        let folders = self.address.split('/').collect::<PathBuf>();
        mirror
            .join(folders)
            .join(&self.version)
            .join(platform())
            .join(file)
    }
}

/// Go's name for this system and processor.
pub(super) fn platform() -> String {
    let system = match env::consts::OS {
        "macos" => "darwin",
        same => same,
    };
    let processor = match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        same => same,
    };
    format!("{system}_{processor}")
}

impl Install {
    pub fn run(self) -> Result<()> {
        if self.peers.is_empty() {
            self.under_own_addresses()
        } else {
            self.under_peers_addresses()
        }
    }

    fn under_own_addresses(self) -> Result<()> {
        let mirror = self.dir.clone().map_or_else(user_mirror, Ok)?;
        let packages = PROVIDERS.each_ref().map(|provider| Package {
            address: format!("terraform.local/pve/{}", provider.name),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        });
        lay_out(&mirror, &packages)?;
        let sources = PROVIDERS.iter().zip(&packages).map(|(provider, package)| {
            format!(
                "      {:8} = {{ source = \"{}\" }}\n",
                provider.name, package.address
            )
        });
        say!(
            r#"
Name the providers in your configuration:

  terraform {{
    required_providers {{
{}    }}
  }}
"#,
            String::from_iter(sources)
        );
        self.say_how_to_init();
        Ok(())
    }

    fn under_peers_addresses(self) -> Result<()> {
        let lock = lock_file::read(Path::new(LOCK_FILE))?;
        let packages: Vec<_> = self
            .peers
            .iter()
            .flat_map(|peer| peer.packages(&lock))
            .collect();
        lay_out(
            self.dir.as_deref().unwrap_or(Path::new(PROJECT_MIRROR)),
            &packages,
        )?;
        say!();
        for Package { address, .. } in &packages {
            if locked_version(&lock, address).is_some() {
                say!(
                    "{LOCK_FILE} holds the checksums of the provider that this project used before.\n\
                     Delete its block `provider \"{address}\"`, or `init` keeps that one or fails.\n"
                );
            }
        }
        say!(
            "{CACHE_ADVICE}
"
        );
        self.say_how_to_init();
        Ok(())
    }

    fn say_how_to_init(&self) {
        let option = self
            .dir
            .as_ref()
            .map(|dir| format!(" -plugin-dir={}", dir.display()))
            .unwrap_or_default();
        say!("Then run `terraform init{option}` or `tofu init{option}`.");
    }
}

impl Peer {
    pub fn packages(&self, lock: &str) -> [Package; 2] {
        let addresses = REGISTRIES.map(|host| format!("{host}/{}", self.source));
        // What one CLI locked also meets the configuration's constraints under the other.
        let locked_by_either = addresses
            .iter()
            .find_map(|address| locked_version(lock, address));
        addresses.map(|address| {
            let version = self
                .asked_version
                .as_deref()
                .or(locked_version(lock, &address))
                .or(locked_by_either);
            Package {
                version: version.unwrap_or(self.matched_version).to_owned(),
                address,
            }
        })
    }
}

/// A folder that both CLIs search when their configuration has no `provider_installation` block.
fn user_mirror() -> Result<PathBuf> {
    let settings = if cfg!(windows) {
        env::var_os("APPDATA").map(|data| Path::new(&data).join("terraform.d"))
    } else {
        env::home_dir().map(|home| home.join(".terraform.d"))
    };
    Ok(settings
        .context("there is no home folder to install into; give --dir")?
        .join("plugins"))
}

pub(super) fn lay_out(mirror: &Path, packages: &[Package]) -> Result<()> {
    let running = env::current_exe().context("cannot find this executable")?;
    let mut first_copy: Option<PathBuf> = None;
    for package in packages {
        let target = package.executable(mirror);
        place(&running, first_copy.as_deref(), &target)
            .with_context(|| format!("cannot write {}", target.display()))?;
        say!(
            "Installed {} {} in {}",
            package.address,
            package.version,
            mirror.display()
        );
        first_copy.get_or_insert(target);
    }
    Ok(())
}

/// Renames into place, since the old executable may be running. Later copies are hard links where
/// the file system has them.
fn place(running: &Path, first_copy: Option<&Path>, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    let staged = staging.path().join("executable");
    if first_copy.is_none_or(|copy| fs::hard_link(copy, &staged).is_err()) {
        fs::copy(running, &staged)?;
    }
    fs::rename(&staged, target)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK: &str = r#"# This file is maintained automatically by "terraform init".

# provider "registry.opentofu.org/bpg/proxmox" { version = "0.1.0" }
provider "registry.terraform.io/bpg/proxmox" {
  version     = "0.66.3"
  constraints = "~> 0.66.0"
}

provider "registry.terraform.io/hashicorp/consul" {
  version = "../../escape"
}
"#;

    fn versions(peer: &str, lock: &str) -> [String; 2] {
        peer.parse::<Peer>()
            .unwrap()
            .packages(lock)
            .map(|package| package.version)
    }

    #[test]
    fn the_version_is_the_one_asked_else_locked_else_matched() {
        assert_eq!(versions("bpg/proxmox@0.70.0", LOCK), ["0.70.0"; 2]);
        assert_eq!(versions("bpg/proxmox", LOCK), ["0.66.3"; 2]);
        assert_eq!(versions("bpg/proxmox", ""), ["0.111.1"; 2]);
        assert_eq!(versions("hashicorp/consul", LOCK), ["2.23.0"; 2]);
        assert_eq!(versions("camptocamp/puppetca", LOCK), ["2.0.0"; 2]);
    }

    #[test]
    fn each_cli_gets_the_version_that_it_locked_from_a_file_saved_on_windows() {
        let tofu =
            "\u{feff}provider \"registry.opentofu.org/bpg/proxmox\" {\n  version = \"0.80.0\"\n}\n";
        let lock = format!("{tofu}{LOCK}").replace('\n', "\r\n");
        assert_eq!(versions("bpg/proxmox", &lock), ["0.66.3", "0.80.0"]);
    }

    #[test]
    fn a_source_is_read_as_people_write_it() {
        for text in [
            " BPG/Proxmox@v0.70.0 ",
            "registry.opentofu.org/bpg/proxmox@0.70.0",
        ] {
            assert_eq!(
                text.parse::<Peer>().unwrap(),
                "bpg/proxmox@0.70.0".parse().unwrap()
            );
        }
    }

    #[test]
    fn other_sources_and_inexact_versions_are_refused() {
        for (text, reason) in [
            (
                "telmate/proxmox",
                "bpg/proxmox, hashicorp/consul and camptocamp/puppetca only",
            ),
            ("bpg/proxmox@", "must be exact"),
            ("bpg/proxmox@0.70", "must be exact"),
            ("bpg/proxmox@~> 0.70.0", "must be exact"),
            ("bpg/proxmox@1.0.0/../..", "must be exact"),
        ] {
            let error = text.parse::<Peer>().unwrap_err().to_string();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
